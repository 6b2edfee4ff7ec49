/* What C99 has no words for. */
#ifndef PYFENCE_OS_COMPILER_H
#define PYFENCE_OS_COMPILER_H

#if defined(__GNUC__)
#define PYFENCE_HOT static inline __attribute__((__always_inline__, __unused__))
#define PYFENCE_COLD static __attribute__((__noinline__))
#define PYFENCE_RARELY(condition) __builtin_expect(!!(condition), 0)
#define PYFENCE_THREAD_LOCAL __thread
/* For 64-bit atomics after a pointer, which 32-bit x86 would align to 4 bytes only. */
#define PYFENCE_ALIGNED __attribute__((__aligned__(8)))
#else
#define PYFENCE_HOT static __forceinline
#define PYFENCE_COLD static __declspec(noinline)
#define PYFENCE_RARELY(condition) (condition)
#define PYFENCE_THREAD_LOCAL __declspec(thread)
#define PYFENCE_ALIGNED
#endif

/* MinGW would check against Microsoft's old formats. */
#if defined(__GNUC__) && !defined(_WIN32)
#define PYFENCE_PRINTF(at) __attribute__((__format__(__printf__, at, at + 1)))
#else
#define PYFENCE_PRINTF(at)
#endif

#endif
