/* For libraries that replace functions of the C library through LD_PRELOAD. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>

/* The function that was replaced. */
#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))
#define REFUSE(code) (errno = (code), -1)
