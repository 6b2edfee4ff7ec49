/* Included before each file of the library, so that its fences and copies reach the checker. Its
 * loads, stores and atomics get there without any macro: see route.c. */
#ifndef ROUTE_H
#define ROUTE_H

#include <stddef.h> /* and no header of the C library, which would fix its feature macros */

#include "fences.h"

extern int pyfence_mutant;

void route_fence(const char *name);
void route_barrier(void);
void *route_memmove(void *to, const void *from, size_t size);
void *route_memset(void *to, int byte, size_t size);

#undef PYFENCE_COMPILER_BARRIER
#undef PYFENCE_MB
#undef PYFENCE_WMB
#undef PYFENCE_RMB
#undef PYFENCE_DMA_MB
#undef PYFENCE_DMA_WMB
#undef PYFENCE_DMA_RMB
#undef PYFENCE_IO_MB
#undef PYFENCE_IO_WMB
#undef PYFENCE_IO_RMB
#undef PYFENCE_ACQUIRE_FENCE
#undef PYFENCE_RELEASE_FENCE
#undef PYFENCE_SEQ_CST_FENCE

#define PYFENCE_COMPILER_BARRIER() route_barrier()
#define PYFENCE_MB() route_fence("mb")
#define PYFENCE_WMB() route_fence("wmb")
#define PYFENCE_RMB() route_fence("rmb")
#define PYFENCE_DMA_MB() route_fence("dma_mb")
#define PYFENCE_DMA_WMB() route_fence("dma_wmb")
#define PYFENCE_DMA_RMB() route_fence("dma_rmb")
#define PYFENCE_IO_MB() route_fence("io_mb")
#define PYFENCE_IO_WMB() route_fence("io_wmb")
#define PYFENCE_IO_RMB() route_fence("io_rmb")
#define PYFENCE_ACQUIRE_FENCE() route_fence("acquire")
#define PYFENCE_RELEASE_FENCE() route_fence("release")
#define PYFENCE_SEQ_CST_FENCE() route_fence("seq_cst")

#define __builtin_memcpy route_memmove
#define memcpy route_memmove
#define memmove route_memmove
#define memset route_memset

#endif
