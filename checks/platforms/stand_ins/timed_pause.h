/* Included before each file of the library, so that a pause only moves the clock. */
#define _GNU_SOURCE 1
#include "fences.h"

void timed_pause(void);

#undef PYFENCE_CPU_RELAX
#define PYFENCE_CPU_RELAX() timed_pause()
