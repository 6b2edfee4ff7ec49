/* The calling process. */
#ifndef PYFENCE_OS_PROCESS_H
#define PYFENCE_OS_PROCESS_H

#include <stdint.h>

uint64_t pyfence_os_process(void);
uint64_t pyfence_os_user(void);

/* 64 bits that no other call, in any process, is likely to give. */
uint64_t pyfence_os_unique(void);

/* Registers these once, however often it is called. 0, or -1 with ENOSYS on a system that has no
 * segments. */
typedef struct {
    void (*before_fork)(void), (*in_parent)(void), (*in_child)(void), (*at_exit)(void);
} pyfence_os_hooks;

int pyfence_os_install(const pyfence_os_hooks *hooks);

#endif
