/* A lock between the threads of one process. Zeroed, it is free, so a forked child can reset it. */
#ifndef PYFENCE_WAIT_MUTEX_H
#define PYFENCE_WAIT_MUTEX_H

#include <stdint.h>

typedef struct {
    uint32_t state;
} pyfence_mutex;

/* Both keep errno. */
void pyfence_mutex_lock(pyfence_mutex *mutex);
void pyfence_mutex_unlock(pyfence_mutex *mutex);

#endif
