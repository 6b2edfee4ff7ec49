/* The machine's memory. */
#ifndef PYFENCE_OS_MEMORY_H
#define PYFENCE_OS_MEMORY_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { PYFENCE_WORTH_HUGE_PAGES = 4 * 1024 * 1024 };

/* Hints that all of this fresh memory is about to be written, so that it may come in huge pages. */
void pyfence_os_expect_filling(void *memory, uint64_t size);

/* The most that this process could still take before the system kills something, with caches given
 * up and swap used. UINT64_MAX where the system refuses instead, or does not say. */
uint64_t pyfence_os_memory_left(void);

#ifdef __cplusplus
}
#endif

#endif
