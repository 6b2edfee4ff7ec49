/* What pyfence_last_error() says. */
#ifndef PYFENCE_SHM_ERROR_H
#define PYFENCE_SHM_ERROR_H

#include "../os/compiler.h"

/* Sets errno and the text, and returns the status that goes with that errno. */
PYFENCE_PRINTF(2) int pyfence_fail(int cause, const char *format, ...);

/* Returns PYFENCE_SYSTEM for a call that has just set errno, and names the limit that it met. */
int pyfence_fail_to(const char *what);

int pyfence_fail_to_allocate(void);

#endif
