/* Memory fences for C99 and C++. This file stands alone: copy it into any project.
 *
 *   between CPUs        coherent device memory    device registers, write-combining memory
 *   PYFENCE_MB()        PYFENCE_DMA_MB()          PYFENCE_IO_MB()     orders loads and stores
 *   PYFENCE_WMB()       PYFENCE_DMA_WMB()         PYFENCE_IO_WMB()    orders stores only
 *   PYFENCE_RMB()       PYFENCE_DMA_RMB()         PYFENCE_IO_RMB()    orders loads only
 *
 *   PYFENCE_ACQUIRE_FENCE(), PYFENCE_RELEASE_FENCE(), PYFENCE_SEQ_CST_FENCE()    as in C11
 *   PYFENCE_COMPILER_BARRIER()    stops the compiler alone; every fence includes it
 *   PYFENCE_CPU_RELAX()           for the body of a polling loop; promises no order in the CPU
 *
 * Fences work in pairs, one on each side:
 *
 *   writer              reader
 *   data = 42           see flag == 1
 *   PYFENCE_WMB()       PYFENCE_RMB()
 *   flag = 1            read data
 *
 * These are not Linux's names. Its smp_mb/smp_wmb/smp_rmb are MB/WMB/RMB here, and its
 * mb/wmb/rmb are IO_MB/IO_WMB/IO_RMB. Driver code that keeps its names loses its ordering.
 *
 * WMB is not a release: it lets an earlier load pass a later store. To hand a slot back after
 * reading it, use PYFENCE_RELEASE_FENCE().
 *
 * Each fence is a statement. Names that end in an underscore are private.
 */
#ifndef PYFENCE_FENCES_H
#define PYFENCE_FENCES_H

/* One table for each architecture. A row is (assembly, MSVC's intrinsic for it), and empty
 * assembly leaves a compiler barrier. */
/* clang-format off */

/* ARM64EC also defines _M_X64, so Arm comes first. */
#if defined(_M_ARM64) || defined(_M_ARM64EC) || (defined(__aarch64__) && defined(__GNUC__))
#define PYFENCE_ARCH     "aarch64"
#define PYFENCE_MB_      ("dmb ish",   __dmb(0xB))
#define PYFENCE_WMB_     ("dmb ishst", __dmb(0xA))
#define PYFENCE_RMB_     ("dmb ishld", __dmb(0x9))
#define PYFENCE_ACQUIRE_ ("dmb ishld", __dmb(0x9))
#define PYFENCE_RELEASE_ ("dmb ish",   __dmb(0xB))
#define PYFENCE_SEQ_CST_ ("dmb ish",   __dmb(0xB))
#define PYFENCE_DMA_MB_  ("dmb osh",   __dmb(0x3))
#define PYFENCE_DMA_WMB_ ("dmb oshst", __dmb(0x2))
#define PYFENCE_DMA_RMB_ ("dmb oshld", __dmb(0x1))
#define PYFENCE_IO_MB_   ("dsb sy",    __dsb(0xF))
#define PYFENCE_IO_WMB_  ("dsb st",    __dsb(0xE))
#define PYFENCE_IO_RMB_  ("dsb ld",    __dsb(0xD))
#define PYFENCE_RELAX_   ("isb",       __isb(0xF)) /* yield does not pause on most cores */

#elif defined(_M_X64) || defined(_M_IX86) || \
    ((defined(__x86_64__) || defined(__i386__)) && defined(__GNUC__))
#if defined(_M_X64) || defined(__x86_64__)
#define PYFENCE_ARCH     "x86_64"
#define PYFENCE_LOCKED_  ("lock {addl $0, -4(%%rsp)|add dword ptr [rsp-4], 0}", PYFENCE_INTERLOCKED_)
#else
#define PYFENCE_ARCH     "x86"
#define PYFENCE_LOCKED_  ("lock {addl $0, (%%esp)|add dword ptr [esp], 0}", PYFENCE_INTERLOCKED_)
#endif
#if defined(_M_X64) || defined(__x86_64__) || defined(__SSE2__) || \
    (defined(_M_IX86_FP) && _M_IX86_FP >= 2)
#define PYFENCE_IO_MB_   ("mfence", _mm_mfence())
#define PYFENCE_IO_WMB_  ("sfence", _mm_sfence())
#define PYFENCE_IO_RMB_  ("lfence", _mm_lfence())
#else
#define PYFENCE_IO_MB_   PYFENCE_LOCKED_
#define PYFENCE_IO_WMB_  PYFENCE_LOCKED_
#define PYFENCE_IO_RMB_  PYFENCE_LOCKED_
#endif
#define PYFENCE_MB_      PYFENCE_IO_MB_  /* mfence, so that it orders non-temporal stores too */
#define PYFENCE_WMB_     PYFENCE_NONE_
#define PYFENCE_RMB_     PYFENCE_NONE_
#define PYFENCE_ACQUIRE_ PYFENCE_NONE_
#define PYFENCE_RELEASE_ PYFENCE_NONE_
#define PYFENCE_SEQ_CST_ PYFENCE_LOCKED_ /* enough for ordinary memory, and cheaper than mfence */
#define PYFENCE_DMA_MB_  PYFENCE_IO_MB_
#define PYFENCE_DMA_WMB_ PYFENCE_NONE_
#define PYFENCE_DMA_RMB_ PYFENCE_IO_RMB_
#define PYFENCE_RELAX_   ("pause", _mm_pause())

#elif defined(__arm__) && defined(__ARM_ARCH) && __ARM_ARCH >= 7 && defined(__GNUC__)
#define PYFENCE_ARCH     "armv7"
#define PYFENCE_MB_      ("dmb ish",   0)
#define PYFENCE_WMB_     ("dmb ishst", 0)
#define PYFENCE_RMB_     ("dmb ish",   0)
#define PYFENCE_ACQUIRE_ ("dmb ish",   0)
#define PYFENCE_RELEASE_ ("dmb ish",   0)
#define PYFENCE_SEQ_CST_ ("dmb ish",   0)
#define PYFENCE_DMA_MB_  ("dmb osh",   0)
#define PYFENCE_DMA_WMB_ ("dmb oshst", 0)
#define PYFENCE_DMA_RMB_ ("dmb osh",   0)
#define PYFENCE_IO_MB_   ("dsb sy",    0)
#define PYFENCE_IO_WMB_  ("dsb st",    0) /* need not flush write-combining memory */
#define PYFENCE_IO_RMB_  ("dsb sy",    0)
#define PYFENCE_RELAX_   ("yield",     0)

#elif defined(__riscv) && __riscv_xlen == 64 && defined(__GNUC__)
#define PYFENCE_ARCH     "riscv64"
#define PYFENCE_MB_      ("fence rw,rw",     0)
#define PYFENCE_WMB_     ("fence w,w",       0)
#define PYFENCE_RMB_     ("fence r,r",       0)
#define PYFENCE_ACQUIRE_ ("fence r,rw",      0)
#define PYFENCE_RELEASE_ ("fence rw,w",      0)
#define PYFENCE_SEQ_CST_ ("fence rw,rw",     0)
#define PYFENCE_DMA_MB_  ("fence iorw,iorw", 0)
#define PYFENCE_DMA_WMB_ ("fence ow,ow",     0)
#define PYFENCE_DMA_RMB_ ("fence ir,ir",     0)
#define PYFENCE_IO_MB_   ("fence iorw,iorw", 0)
#define PYFENCE_IO_WMB_  ("fence ow,ow",     0)
#define PYFENCE_IO_RMB_  ("fence ir,ir",     0)
#define PYFENCE_RELAX_   (".4byte 0x0100000F", 0) /* pause, which older assemblers do not know */

#elif defined(__powerpc64__) && defined(__GNUC__)
#define PYFENCE_ARCH     "ppc64"
#define PYFENCE_MB_      ("sync",   0)
#define PYFENCE_WMB_     ("lwsync", 0)
#define PYFENCE_RMB_     ("lwsync", 0)
#define PYFENCE_ACQUIRE_ ("lwsync", 0)
#define PYFENCE_RELEASE_ ("lwsync", 0)
#define PYFENCE_SEQ_CST_ ("sync",   0)
#define PYFENCE_DMA_MB_  ("sync",   0)
#define PYFENCE_DMA_WMB_ ("sync",   0)
#define PYFENCE_DMA_RMB_ ("lwsync", 0)
#define PYFENCE_IO_MB_   ("sync",   0)
#define PYFENCE_IO_WMB_  ("sync",   0)
#define PYFENCE_IO_RMB_  ("sync",   0)
#define PYFENCE_RELAX_   ("or 1,1,1; or 2,2,2", 0) /* low thread priority, then back to medium */

#elif defined(__s390x__) && defined(__GNUC__)
#define PYFENCE_ARCH     "s390x"
#if defined(__ARCH__) && __ARCH__ >= 9
#define PYFENCE_MB_      ("bcr 14,0", 0)
#else
#define PYFENCE_MB_      ("bcr 15,0", 0) /* before the z196, bcr 14,0 does nothing */
#endif
#define PYFENCE_WMB_     PYFENCE_NONE_
#define PYFENCE_RMB_     PYFENCE_NONE_
#define PYFENCE_ACQUIRE_ PYFENCE_NONE_
#define PYFENCE_RELEASE_ PYFENCE_NONE_
#define PYFENCE_SEQ_CST_ PYFENCE_MB_
#define PYFENCE_DMA_MB_  PYFENCE_MB_
#define PYFENCE_DMA_WMB_ PYFENCE_MB_
#define PYFENCE_DMA_RMB_ PYFENCE_MB_
#define PYFENCE_IO_MB_   PYFENCE_MB_
#define PYFENCE_IO_WMB_  PYFENCE_MB_ /* need not flush write-combining memory */
#define PYFENCE_IO_RMB_  PYFENCE_MB_
#define PYFENCE_RELAX_   PYFENCE_NONE_

#elif defined(__loongarch__) && defined(__GNUC__)
#define PYFENCE_ARCH     "loongarch" /* a core that lacks one of these hints runs dbar 0 */
#define PYFENCE_MB_      ("dbar 0x10", 0)
#define PYFENCE_WMB_     ("dbar 0x1a", 0)
#define PYFENCE_RMB_     ("dbar 0x15", 0)
#define PYFENCE_ACQUIRE_ ("dbar 0x14", 0)
#define PYFENCE_RELEASE_ ("dbar 0x12", 0)
#define PYFENCE_SEQ_CST_ ("dbar 0x10", 0)
#define PYFENCE_DMA_MB_  ("dbar 0",    0)
#define PYFENCE_DMA_WMB_ ("dbar 0",    0)
#define PYFENCE_DMA_RMB_ ("dbar 0",    0)
#define PYFENCE_IO_MB_   ("dbar 0",    0)
#define PYFENCE_IO_WMB_  ("dbar 0",    0)
#define PYFENCE_IO_RMB_  ("dbar 0",    0)
#define PYFENCE_RELAX_   PYFENCE_NONE_

#else
/* Every fence is the compiler's strongest. That is right between CPUs, but no compiler promises
 * that it orders a device: code that needs DMA_* or IO_* should test PYFENCE_FALLBACK. */
#define PYFENCE_FALLBACK 1
#define PYFENCE_ARCH     "unknown"
#define PYFENCE_MB_      ("the compiler's seq_cst fence", PYFENCE_STANDARD_(thread))
#define PYFENCE_WMB_     PYFENCE_MB_
#define PYFENCE_RMB_     PYFENCE_MB_
#define PYFENCE_ACQUIRE_ PYFENCE_MB_
#define PYFENCE_RELEASE_ PYFENCE_MB_
#define PYFENCE_SEQ_CST_ PYFENCE_MB_
#define PYFENCE_DMA_MB_  PYFENCE_MB_
#define PYFENCE_DMA_WMB_ PYFENCE_MB_
#define PYFENCE_DMA_RMB_ PYFENCE_MB_
#define PYFENCE_IO_MB_   PYFENCE_MB_
#define PYFENCE_IO_WMB_  PYFENCE_MB_
#define PYFENCE_IO_RMB_  PYFENCE_MB_
#define PYFENCE_RELAX_   PYFENCE_NONE_
#endif

#define PYFENCE_NONE_    ("", (void)0)
/* clang-format on */

#ifndef PYFENCE_FALLBACK
#define PYFENCE_FALLBACK 0
#endif

#if defined(_MSC_VER) && !PYFENCE_FALLBACK
#include <intrin.h>
#define PYFENCE_INTERLOCKED_                   \
    {                                          \
        volatile long pyfence_word_ = 0;       \
        _InterlockedIncrement(&pyfence_word_); \
    }
#endif

#if defined(__GNUC__) || defined(__clang__)
#define PYFENCE_STANDARD_(scope) __atomic_##scope##_fence(__ATOMIC_SEQ_CST)
#define PYFENCE_COMPILER_BARRIER() __asm__ __volatile__("" ::: "memory")
#elif defined(_MSC_VER) && !PYFENCE_FALLBACK
#define PYFENCE_COMPILER_BARRIER() _ReadWriteBarrier()
#elif defined(__cplusplus)
#include <atomic>
#define PYFENCE_STANDARD_(scope) std::atomic_##scope##_fence(std::memory_order_seq_cst)
#define PYFENCE_COMPILER_BARRIER() PYFENCE_STANDARD_(signal)
#elif defined(__STDC_VERSION__) && __STDC_VERSION__ >= 201112L && !defined(__STDC_NO_ATOMICS__)
#include <stdatomic.h>
#define PYFENCE_STANDARD_(scope) atomic_##scope##_fence(memory_order_seq_cst)
#define PYFENCE_COMPILER_BARRIER() PYFENCE_STANDARD_(signal)
#else
#error "pyfence knows no fence for this compiler; use GCC, Clang, MSVC, C11 atomics or C++11"
#endif

#if defined(_MSC_VER) || PYFENCE_FALLBACK
#define PYFENCE_EMIT_(assembly, intrinsic) \
    do {                                   \
        PYFENCE_COMPILER_BARRIER();        \
        intrinsic;                         \
        PYFENCE_COMPILER_BARRIER();        \
    } while (0)
#else
#define PYFENCE_EMIT_(assembly, intrinsic) __asm__ __volatile__(assembly::: "memory", "cc")
#endif
#define PYFENCE_APPLY_(column, row) column row

#define PYFENCE_MB() PYFENCE_APPLY_(PYFENCE_EMIT_, PYFENCE_MB_)
#define PYFENCE_WMB() PYFENCE_APPLY_(PYFENCE_EMIT_, PYFENCE_WMB_)
#define PYFENCE_RMB() PYFENCE_APPLY_(PYFENCE_EMIT_, PYFENCE_RMB_)
#define PYFENCE_ACQUIRE_FENCE() PYFENCE_APPLY_(PYFENCE_EMIT_, PYFENCE_ACQUIRE_)
#define PYFENCE_RELEASE_FENCE() PYFENCE_APPLY_(PYFENCE_EMIT_, PYFENCE_RELEASE_)
#define PYFENCE_SEQ_CST_FENCE() PYFENCE_APPLY_(PYFENCE_EMIT_, PYFENCE_SEQ_CST_)
#define PYFENCE_DMA_MB() PYFENCE_APPLY_(PYFENCE_EMIT_, PYFENCE_DMA_MB_)
#define PYFENCE_DMA_WMB() PYFENCE_APPLY_(PYFENCE_EMIT_, PYFENCE_DMA_WMB_)
#define PYFENCE_DMA_RMB() PYFENCE_APPLY_(PYFENCE_EMIT_, PYFENCE_DMA_RMB_)
#define PYFENCE_IO_MB() PYFENCE_APPLY_(PYFENCE_EMIT_, PYFENCE_IO_MB_)
#define PYFENCE_IO_WMB() PYFENCE_APPLY_(PYFENCE_EMIT_, PYFENCE_IO_WMB_)
#define PYFENCE_IO_RMB() PYFENCE_APPLY_(PYFENCE_EMIT_, PYFENCE_IO_RMB_)
#define PYFENCE_CPU_RELAX() PYFENCE_APPLY_(PYFENCE_EMIT_, PYFENCE_RELAX_)

#ifdef __cplusplus
extern "C" {
#endif

/* The same as symbols, for callers that cannot expand a macro. These alone need fences.c. */
void pyfence_mb(void);
void pyfence_wmb(void);
void pyfence_rmb(void);
void pyfence_acquire_fence(void);
void pyfence_release_fence(void);
void pyfence_seq_cst_fence(void);
void pyfence_dma_mb(void);
void pyfence_dma_wmb(void);
void pyfence_dma_rmb(void);
void pyfence_io_mb(void);
void pyfence_io_wmb(void);
void pyfence_io_rmb(void);
void pyfence_compiler_barrier(void);
void pyfence_cpu_relax(void);

#ifdef __cplusplus
}
#endif

#endif
