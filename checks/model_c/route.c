/* Hands the library's accesses to shared memory, and its sleeping, to pyfence.model.
 *
 * The library is compiled with -fsanitize=thread, which makes it call a function for every load,
 * store and atomic, and is linked with this file in place of the sanitizer. So no access can be
 * overlooked. This file also stands in for spin.c, the clock and the futex: time stands still, a
 * wait polls once before it sleeps, and a sleep ends only when somebody wakes it.
 */
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include "os/futex.h"
#include "status.h"
#include "wait/spin.h"

typedef struct {
    const char *verb;
    const void *caller;
    uint64_t offset, size;
    int order, failure_order;
    void *value; /* what to write, on the way in; what was read, on the way out */
    const void *expected;
} request;

int pyfence_mutant = -1;
int (*route_checker)(const request *); /* returns nonzero to have the C call abandoned */
_Alignas(128) unsigned char route_arena[1 << 18];
bool route_bypassed; /* while a scenario sets its memory up */

static jmp_buf abandon;
static request unsent; /* a plain store, whose value is known only once it has been made */

#define CALLER __builtin_return_address(0)

static bool shared(const volatile void *address)
{
    return !route_bypassed && (uintptr_t)address - (uintptr_t)route_arena < sizeof route_arena;
}

static void flush(void)
{
    request store = unsent;

    unsent.verb = NULL;
    if (store.verb && route_checker(&store))
        longjmp(abandon, 1);
}

static request about(const char *verb, const void *caller, const volatile void *address,
                     uint64_t size, void *value)
{
    request r = {verb,  caller, (uintptr_t)address - (uintptr_t)route_arena, size, 0, 0,
                 value, NULL};

    return r;
}

static void send(request r)
{
    flush();
    if (!route_bypassed && route_checker(&r))
        longjmp(abandon, 1);
}

/* Calls a function whose arguments are all integers or pointers. */
typedef intptr_t word;
word route_call(word (*function)(word, word, word, word, word, word, word, word), const word *a)
{
    word result;

    if (setjmp(abandon))
        return 0;
    result = function(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]);
    flush();
    return result;
}

/* Plain accesses. The hook runs first, so a load finds in memory what the checker put there. */

void __tsan_init(void)
{
}

static void plain(const char *verb, const void *caller, void *address, uint64_t size)
{
    if (!shared(address))
        return;
    if (strcmp(verb, "store") == 0) {
        flush();
        unsent = about(verb, caller, address, size, address);
    } else {
        send(about(verb, caller, address, size, address));
    }
}

#define PLAIN(size)                            \
    void __tsan_read##size(void *address)      \
    {                                          \
        plain("load", CALLER, address, size);  \
    }                                          \
    void __tsan_write##size(void *address)     \
    {                                          \
        plain("store", CALLER, address, size); \
    }

PLAIN(1)
PLAIN(2)
PLAIN(4)
PLAIN(8)

static void aggregate(const void *caller, void *address)
{
    plain("aggregate", caller, address, 0);
}

/* clang-format off */
void __tsan_read16(void *address) { aggregate(CALLER, address); }
void __tsan_write16(void *address) { aggregate(CALLER, address); }
void __tsan_read_range(void *address) { aggregate(CALLER, address); }
void __tsan_write_range(void *address) { aggregate(CALLER, address); }
/* clang-format on */

void *route_memmove(void *to, const void *from, size_t size)
{
    if (size && shared(from))
        send(about("copy out", CALLER, from, size, (void *)from));
    flush();
    memmove(to, from, size);
    if (size && shared(to))
        send(about("copy in", CALLER, to, size, to));
    return to;
}

void *route_memset(void *to, int byte, size_t size)
{
    flush();
    memset(to, byte, size);
    if (size && shared(to))
        send(about("copy in", CALLER, to, size, to));
    return to;
}

/* Atomics. Those outside the arena are on a handle, which only one thread has. */

#define ATOMIC(T, verb, value, failure, expected_)                      \
    request r = about(verb, CALLER, address, sizeof(T), &value);        \
    r.order = order, r.failure_order = failure, r.expected = expected_; \
    send(r)

#define UPDATE(T, bits, name, builtin)                                      \
    T __tsan_atomic##bits##_##name(volatile T *address, T value, int order) \
    {                                                                       \
        if (!shared(address))                                               \
            return builtin(address, value, __ATOMIC_RELAXED);               \
        ATOMIC(T, #name, value, 0, NULL);                                   \
        return value;                                                       \
    }

#define WIDTH(T, bits)                                                                            \
    UPDATE(T, bits, exchange, __atomic_exchange_n)                                                \
    UPDATE(T, bits, fetch_add, __atomic_fetch_add)                                                \
    UPDATE(T, bits, fetch_and, __atomic_fetch_and)                                                \
    UPDATE(T, bits, fetch_or, __atomic_fetch_or)                                                  \
    UPDATE(T, bits, fetch_xor, __atomic_fetch_xor)                                                \
    T __tsan_atomic##bits##_load(const volatile T *address, int order)                            \
    {                                                                                             \
        T value = *address;                                                                       \
        if (shared(address)) {                                                                    \
            ATOMIC(T, "load", value, 0, NULL);                                                    \
        }                                                                                         \
        return value;                                                                             \
    }                                                                                             \
    void __tsan_atomic##bits##_store(volatile T *address, T value, int order)                     \
    {                                                                                             \
        if (shared(address)) {                                                                    \
            ATOMIC(T, "store", value, 0, NULL);                                                   \
        } else {                                                                                  \
            *address = value;                                                                     \
        }                                                                                         \
    }                                                                                             \
    bool __tsan_atomic##bits##_compare_exchange_strong(volatile T *address, T *expected, T value, \
                                                       int order, int failure)                    \
    {                                                                                             \
        T wanted = *expected;                                                                     \
        if (!shared(address))                                                                     \
            return __atomic_compare_exchange_n(address, expected, value, false, 0, 0);            \
        ATOMIC(T, "compare_exchange", value, failure, &wanted);                                   \
        *expected = value;                                                                        \
        return value == wanted;                                                                   \
    }

WIDTH(uint8_t, 8)
WIDTH(uint16_t, 16)
WIDTH(uint32_t, 32)
WIDTH(uint64_t, 64)

void route_fence(const char *name)
{
    send(about("fence", CALLER, route_arena, strlen(name), (void *)name));
}

void route_barrier(void)
{
}

/* clock.h, futex.h and spin.h */

int64_t pyfence_os_now(void)
{
    return PYFENCE_SECOND;
}

int64_t pyfence_os_roughly_now(void)
{
    return PYFENCE_SECOND;
}

/* The library yields while the word that it has just read stays as it is. */
void pyfence_os_yield(void)
{
    send(about("yield", CALLER, route_arena, 0, NULL));
}

/* A short one is between two looks of a loop that has no poll function. */
void pyfence_os_nap(int64_t ns)
{
    send(about(ns < PYFENCE_SECOND / 1000 ? "short nap" : "nap", CALLER, route_arena, 0, NULL));
}

void pyfence_os_wait(const void *word, unsigned size, uint64_t old, int64_t ns, int64_t backoff_ns)
{
    uint32_t narrow = (uint32_t)old;

    (void)ns, (void)backoff_ns;
    send(about("sleep", CALLER, word, size, size == 4 ? (void *)&narrow : &old));
}

bool pyfence_os_wake(const void *word, unsigned size, bool all)
{
    send(about(all ? "wake all" : "wake one", CALLER, word, size, NULL));
    return true;
}

/* One that is shorter than a millisecond bounds a spin, and runs out at once. */
bool pyfence_timer_running(pyfence_timer *timer)
{
    return timer->left >= PYFENCE_SECOND / 1000;
}

int64_t pyfence_timer_backoff(const pyfence_timer *timer)
{
    return timer->left;
}

int pyfence_spin_until(pyfence_poll poll, void *context, pyfence_timer *timer)
{
    (void)timer;
    send(about("poll", CALLER, route_arena, 0, NULL));
    return poll(context);
}

void pyfence_wake_sleepers(const void *word, unsigned size, bool all)
{
    pyfence_os_wake(word, size, all);
}

void pyfence_nap(const pyfence_timer *timer)
{
    pyfence_os_nap(pyfence_timer_backoff(timer));
}

void pyfence_spin_for(int64_t ns)
{
    (void)ns;
}
