/* Atomic operations on ordinary memory, all inline. For T among u8 u16 u32 u64 i8 i16 i32 i64
 * f32 f64:
 *
 *   T    pyfence_atomic_T_load(const T *word, int order)
 *   void pyfence_atomic_T_store(T *word, T value, int order)
 *   T    pyfence_atomic_T_exchange(T *word, T value, int order)
 *   bool pyfence_atomic_T_compare_exchange(T *word, T *expected, T desired, int order)
 *   T    pyfence_atomic_T_fetch_add(T *word, T value, int order)    also sub, min, max
 *   T    pyfence_atomic_T_fetch_and(T *word, T value, int order)    also or, xor; integers only
 *
 * A word must be aligned to its size. Integers wrap. compare_exchange is strong, compares bits,
 * and leaves the value that it found in *expected; a failure is the load half of its order.
 * Between a number and a NaN, min and max keep the number. An order that makes no sense for an
 * operation acts as PYFENCE_SEQ_CST.
 *
 * The operations are lock-free, so they work between processes. On a target where the 64-bit ones
 * would not be, such as ARMv6, a call of one does not compile. wait.h has wait and notify.
 */
#ifndef PYFENCE_ATOMICS_H
#define PYFENCE_ATOMICS_H

#include <stdbool.h>
#include <stdint.h>

#include "fences.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The orders of C11, with the numbers of memory_order. */
enum {
    PYFENCE_RELAXED = 0,
    PYFENCE_ACQUIRE = 2,
    PYFENCE_RELEASE = 3,
    PYFENCE_ACQ_REL = 4,
    PYFENCE_SEQ_CST = 5
};

#ifdef __cplusplus
}
#endif

/* clang-format off */

/* Replaces `old` by `result` in a compare-and-swap loop. It writes even when the value stays, so
 * that a release order has a store to attach to. */
#define PYFENCE_LOOP_(T, type, name, result)                                                      \
    PYFENCE_INLINE_ type pyfence_atomic_##T##_##name(type *word, type value, int order)           \
    {                                                                                             \
        type old = pyfence_atomic_##T##_load(word, PYFENCE_RELAXED);                              \
        while (!pyfence_atomic_##T##_compare_exchange(word, &old, (type)(result), order)) {}      \
        return old;                                                                               \
    }

/* Each compiler supplies the unsigned load, store, exchange, compare_exchange, add, and, or and
 * xor. Everything else is derived from those. */
#if defined(_MSC_VER)

#ifdef __clang__
#define PYFENCE_INLINE_ static inline __attribute__((__always_inline__, __unused__))
#else
#define PYFENCE_INLINE_ static __forceinline
#endif

/* An interlocked operation is a full barrier, whichever order was asked for. */
#define PYFENCE_UPDATE_(bits, name, intrinsic, native)                                            \
    PYFENCE_INLINE_ uint##bits##_t pyfence_atomic_u##bits##_##name(                               \
        uint##bits##_t *word, uint##bits##_t value, int order)                                    \
    {                                                                                             \
        (void)order;                                                                              \
        return (uint##bits##_t)intrinsic((volatile native *)word, (native)value);                 \
    }

#define PYFENCE_UPDATES_(bits, suffix, native)                                                    \
    PYFENCE_UPDATE_(bits, exchange, _InterlockedExchange##suffix, native)                         \
    PYFENCE_UPDATE_(bits, fetch_add, _InterlockedExchangeAdd##suffix, native)                     \
    PYFENCE_UPDATE_(bits, fetch_and, _InterlockedAnd##suffix, native)                             \
    PYFENCE_UPDATE_(bits, fetch_or, _InterlockedOr##suffix, native)                               \
    PYFENCE_UPDATE_(bits, fetch_xor, _InterlockedXor##suffix, native)

#define PYFENCE_WIDTH_(bits, suffix, native, plain)                                               \
    PYFENCE_INLINE_ uint##bits##_t pyfence_atomic_u##bits##_load(                                 \
        const uint##bits##_t *word, int order)                                                    \
    {                                                                                             \
        plain value = __iso_volatile_load##bits((const volatile plain *)word);                    \
        if (order != PYFENCE_RELAXED)                                                             \
            PYFENCE_ACQUIRE_FENCE();                                                              \
        if (order != PYFENCE_RELAXED && order != PYFENCE_ACQUIRE)                                 \
            PYFENCE_RELEASE_FENCE(); /* on Arm, the full barrier that seq_cst needs here */       \
        return (uint##bits##_t)value;                                                             \
    }                                                                                             \
    PYFENCE_INLINE_ void pyfence_atomic_u##bits##_store(                                          \
        uint##bits##_t *word, uint##bits##_t value, int order)                                    \
    {                                                                                             \
        if (order != PYFENCE_RELAXED)                                                             \
            PYFENCE_RELEASE_FENCE();                                                              \
        __iso_volatile_store##bits((volatile plain *)word, (plain)value);                         \
        if (order != PYFENCE_RELAXED && order != PYFENCE_RELEASE)                                 \
            PYFENCE_SEQ_CST_FENCE();                                                              \
    }                                                                                             \
    PYFENCE_INLINE_ bool pyfence_atomic_u##bits##_compare_exchange(                               \
        uint##bits##_t *word, uint##bits##_t *expected, uint##bits##_t desired, int order)        \
    {                                                                                             \
        uint##bits##_t wanted = *expected;                                                        \
        (void)order;                                                                              \
        *expected = (uint##bits##_t)_InterlockedCompareExchange##suffix(                          \
            (volatile native *)word, (native)desired, (native)wanted);                            \
        return *expected == wanted;                                                               \
    }

PYFENCE_WIDTH_(8, 8, char, char)
PYFENCE_WIDTH_(16, 16, short, short)
PYFENCE_WIDTH_(32, , long, int)
PYFENCE_WIDTH_(64, 64, long long, long long)
PYFENCE_UPDATES_(8, 8, char)
PYFENCE_UPDATES_(16, 16, short)
PYFENCE_UPDATES_(32, , long)
#ifdef _M_IX86 /* where compare-and-swap is the only 64-bit intrinsic */
PYFENCE_LOOP_(u64, uint64_t, exchange, value)
PYFENCE_LOOP_(u64, uint64_t, fetch_add, old + value)
PYFENCE_LOOP_(u64, uint64_t, fetch_and, old & value)
PYFENCE_LOOP_(u64, uint64_t, fetch_or, old | value)
PYFENCE_LOOP_(u64, uint64_t, fetch_xor, old ^ value)
#else
PYFENCE_UPDATES_(64, 64, long long)
#endif

#elif defined(__GNUC__)

#define PYFENCE_INLINE_ static inline __attribute__((__always_inline__, __unused__))

/* GCC turns an order that is not a constant into seq_cst, so each order has a call of its own. */
#define PYFENCE_EACH_ORDER_(order, builtin, word, value)                                          \
    (order == PYFENCE_RELAXED   ? builtin(word, value, __ATOMIC_RELAXED)                          \
     : order == PYFENCE_ACQUIRE ? builtin(word, value, __ATOMIC_ACQUIRE)                          \
     : order == PYFENCE_RELEASE ? builtin(word, value, __ATOMIC_RELEASE)                          \
     : order == PYFENCE_ACQ_REL ? builtin(word, value, __ATOMIC_ACQ_REL)                          \
                                : builtin(word, value, __ATOMIC_SEQ_CST))

#define PYFENCE_UPDATE_(bits, name, builtin)                                                      \
    PYFENCE_INLINE_ uint##bits##_t pyfence_atomic_u##bits##_##name(                               \
        uint##bits##_t *word, uint##bits##_t value, int order)                                    \
    {                                                                                             \
        return (uint##bits##_t)PYFENCE_EACH_ORDER_(                                               \
            order, builtin, (pyfence_word##bits##_ *)word, value);                                \
    }

#define PYFENCE_CAS_(bits, success, failure)                                                      \
    __atomic_compare_exchange_n(                                                                  \
        (pyfence_word##bits##_ *)word, expected, desired, false, success, failure)

/* The alignment keeps 64-bit operations inline, and so lock-free, on 32-bit x86. */
#define PYFENCE_WIDTH_(bits)                                                                      \
    typedef uint##bits##_t __attribute__((__aligned__(bits / 8), __may_alias__))                  \
        pyfence_word##bits##_;                                                                    \
    PYFENCE_UPDATE_(bits, exchange, __atomic_exchange_n)                                          \
    PYFENCE_UPDATE_(bits, fetch_add, __atomic_fetch_add)                                          \
    PYFENCE_UPDATE_(bits, fetch_and, __atomic_fetch_and)                                          \
    PYFENCE_UPDATE_(bits, fetch_or, __atomic_fetch_or)                                            \
    PYFENCE_UPDATE_(bits, fetch_xor, __atomic_fetch_xor)                                          \
    PYFENCE_INLINE_ uint##bits##_t pyfence_atomic_u##bits##_load(                                 \
        const uint##bits##_t *word, int order)                                                    \
    {                                                                                             \
        const pyfence_word##bits##_ *aligned = (const pyfence_word##bits##_ *)word;               \
        if (order == PYFENCE_RELAXED)                                                             \
            return __atomic_load_n(aligned, __ATOMIC_RELAXED);                                    \
        if (order == PYFENCE_ACQUIRE)                                                             \
            return __atomic_load_n(aligned, __ATOMIC_ACQUIRE);                                    \
        return __atomic_load_n(aligned, __ATOMIC_SEQ_CST);                                        \
    }                                                                                             \
    PYFENCE_INLINE_ void pyfence_atomic_u##bits##_store(                                          \
        uint##bits##_t *word, uint##bits##_t value, int order)                                    \
    {                                                                                             \
        if (order == PYFENCE_RELAXED)                                                             \
            __atomic_store_n((pyfence_word##bits##_ *)word, value, __ATOMIC_RELAXED);             \
        else if (order == PYFENCE_RELEASE)                                                        \
            __atomic_store_n((pyfence_word##bits##_ *)word, value, __ATOMIC_RELEASE);             \
        else                                                                                      \
            __atomic_store_n((pyfence_word##bits##_ *)word, value, __ATOMIC_SEQ_CST);             \
    }                                                                                             \
    PYFENCE_INLINE_ bool pyfence_atomic_u##bits##_compare_exchange(                               \
        uint##bits##_t *word, uint##bits##_t *expected, uint##bits##_t desired, int order)        \
    {                                                                                             \
        return order == PYFENCE_RELAXED   ? PYFENCE_CAS_(bits, __ATOMIC_RELAXED, __ATOMIC_RELAXED) \
               : order == PYFENCE_ACQUIRE ? PYFENCE_CAS_(bits, __ATOMIC_ACQUIRE, __ATOMIC_ACQUIRE) \
               : order == PYFENCE_RELEASE ? PYFENCE_CAS_(bits, __ATOMIC_RELEASE, __ATOMIC_RELAXED) \
               : order == PYFENCE_ACQ_REL ? PYFENCE_CAS_(bits, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE) \
                                          : PYFENCE_CAS_(bits, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST); \
    }

PYFENCE_WIDTH_(8)
PYFENCE_WIDTH_(16)
PYFENCE_WIDTH_(32)

/* On 32-bit x86 Clang may answer for a long long that is aligned to only 4 bytes. */
#if __GCC_ATOMIC_LLONG_LOCK_FREE == 2 || \
    (defined(__i386__) && defined(__GCC_HAVE_SYNC_COMPARE_AND_SWAP_8))
PYFENCE_WIDTH_(64)
#else
/* The compiler would call libatomic, whose locks are private to a process. */
#if defined(__arm__)
#define PYFENCE_REMEDY_ "add -march=armv7-a+fp to CFLAGS (Raspberry Pi 2 and later), or use "
#elif defined(__i386__)
#define PYFENCE_REMEDY_ "add -march=i586 to CFLAGS, or use "
#else
#define PYFENCE_REMEDY_ "use "
#endif
#define PYFENCE_REFUSED_ __attribute__((__error__(                                                \
    "pyfence: 64-bit atomics are not lock-free on this target, so they would not work between "   \
    "processes; " PYFENCE_REMEDY_ "a 64-bit system")))
PYFENCE_REFUSED_ uint64_t pyfence_atomic_u64_load(const uint64_t *, int);
PYFENCE_REFUSED_ void pyfence_atomic_u64_store(uint64_t *, uint64_t, int);
PYFENCE_REFUSED_ bool pyfence_atomic_u64_compare_exchange(uint64_t *, uint64_t *, uint64_t, int);
PYFENCE_REFUSED_ uint64_t pyfence_atomic_u64_exchange(uint64_t *, uint64_t, int);
PYFENCE_REFUSED_ uint64_t pyfence_atomic_u64_fetch_add(uint64_t *, uint64_t, int);
PYFENCE_REFUSED_ uint64_t pyfence_atomic_u64_fetch_and(uint64_t *, uint64_t, int);
PYFENCE_REFUSED_ uint64_t pyfence_atomic_u64_fetch_or(uint64_t *, uint64_t, int);
PYFENCE_REFUSED_ uint64_t pyfence_atomic_u64_fetch_xor(uint64_t *, uint64_t, int);
#endif

#else
#error "pyfence's atomics need GCC, Clang or MSVC"
#endif

/* The unsigned operation on the same bits. */
#define PYFENCE_BITWISE_(T, type, bits, name)                                                     \
    PYFENCE_INLINE_ type pyfence_atomic_##T##_##name(type *word, type value, int order)           \
    {                                                                                             \
        return pyfence_##T##_value_(pyfence_atomic_u##bits##_##name(                              \
            (uint##bits##_t *)word, pyfence_##T##_bits_(value), order));                          \
    }

#define PYFENCE_PUN_(name, from, to)                                                              \
    PYFENCE_INLINE_ to name(from value)                                                           \
    {                                                                                             \
        union { from given; to wanted; } both;                                                    \
        both.given = value;                                                                       \
        return both.wanted;                                                                       \
    }

#define PYFENCE_TYPED_(T, type, bits)                                                             \
    PYFENCE_PUN_(pyfence_##T##_bits_, type, uint##bits##_t)                                       \
    PYFENCE_PUN_(pyfence_##T##_value_, uint##bits##_t, type)                                      \
    PYFENCE_BITWISE_(T, type, bits, exchange)                                                     \
    PYFENCE_INLINE_ type pyfence_atomic_##T##_load(const type *word, int order)                   \
    {                                                                                             \
        return pyfence_##T##_value_(                                                              \
            pyfence_atomic_u##bits##_load((const uint##bits##_t *)word, order));                  \
    }                                                                                             \
    PYFENCE_INLINE_ void pyfence_atomic_##T##_store(type *word, type value, int order)            \
    {                                                                                             \
        pyfence_atomic_u##bits##_store((uint##bits##_t *)word, pyfence_##T##_bits_(value), order); \
    }                                                                                             \
    PYFENCE_INLINE_ bool pyfence_atomic_##T##_compare_exchange(                                   \
        type *word, type *expected, type desired, int order)                                      \
    {                                                                                             \
        uint##bits##_t seen = pyfence_##T##_bits_(*expected);                                     \
        bool swapped = pyfence_atomic_u##bits##_compare_exchange(                                 \
            (uint##bits##_t *)word, &seen, pyfence_##T##_bits_(desired), order);                  \
        *expected = pyfence_##T##_value_(seen);                                                   \
        return swapped;                                                                           \
    }

#define PYFENCE_INTEGERS_(bits)                                                                   \
    PYFENCE_INLINE_ uint##bits##_t pyfence_atomic_u##bits##_fetch_sub(                            \
        uint##bits##_t *word, uint##bits##_t value, int order)                                    \
    {                                                                                             \
        return pyfence_atomic_u##bits##_fetch_add(word, (uint##bits##_t)(0u - value), order);     \
    }                                                                                             \
    PYFENCE_LOOP_(u##bits, uint##bits##_t, fetch_min, value < old ? value : old)                  \
    PYFENCE_LOOP_(u##bits, uint##bits##_t, fetch_max, value > old ? value : old)                  \
    PYFENCE_TYPED_(i##bits, int##bits##_t, bits)                                                  \
    PYFENCE_BITWISE_(i##bits, int##bits##_t, bits, fetch_add)                                     \
    PYFENCE_BITWISE_(i##bits, int##bits##_t, bits, fetch_sub)                                     \
    PYFENCE_BITWISE_(i##bits, int##bits##_t, bits, fetch_and)                                     \
    PYFENCE_BITWISE_(i##bits, int##bits##_t, bits, fetch_or)                                      \
    PYFENCE_BITWISE_(i##bits, int##bits##_t, bits, fetch_xor)                                     \
    PYFENCE_LOOP_(i##bits, int##bits##_t, fetch_min, value < old ? value : old)                   \
    PYFENCE_LOOP_(i##bits, int##bits##_t, fetch_max, value > old ? value : old)

#define PYFENCE_FLOATS_(type, bits)                                                               \
    PYFENCE_TYPED_(f##bits, type, bits)                                                           \
    PYFENCE_LOOP_(f##bits, type, fetch_add, old + value)                                          \
    PYFENCE_LOOP_(f##bits, type, fetch_sub, old - value)                                          \
    PYFENCE_LOOP_(f##bits, type, fetch_min, value < old || old != old ? value : old)              \
    PYFENCE_LOOP_(f##bits, type, fetch_max, value > old || old != old ? value : old)

PYFENCE_INTEGERS_(8)
PYFENCE_INTEGERS_(16)
PYFENCE_INTEGERS_(32)
PYFENCE_INTEGERS_(64)
PYFENCE_FLOATS_(float, 32)
PYFENCE_FLOATS_(double, 64)
/* clang-format on */

/* Asks for a cache line, to be read soon. */
PYFENCE_INLINE_ void pyfence_prefetch_read_(uintptr_t address)
{
#if defined(__GNUC__) || defined(__clang__)
    __builtin_prefetch((const void *)address);
#else
    (void)address;
#endif
}

/* Asks for a cache line, to be written soon. Any address will do: a hint never faults. */
PYFENCE_INLINE_ void pyfence_prefetch_write_(uintptr_t address)
{
#if defined(__GNUC__) && defined(__x86_64__) /* the builtin asks only to read, without -mprfchw */
    __asm__ __volatile__("prefetchw {(%0)|[%0]}" : : "r"(address));
#elif defined(__GNUC__) || defined(__clang__)
    __builtin_prefetch((const void *)address, 1);
#else
    (void)address;
#endif
}

#endif
