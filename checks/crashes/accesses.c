/* Makes a fault point of each access to shared memory.
 *
 * The library is compiled as for checks/model_c, so it calls a function here before every load,
 * store and atomic, and for every fence and copy.
 */
#include <string.h>

#include "world.h"

typedef struct {
    void *address; /* NULL for none */
    uint64_t size, old;
} store;

static bool changed;
static store movable;   /* the last store, while nothing keeps a later one behind it */
static store overtaken; /* the store that the last step could have been moved before */

static void unmake(void)
{
    memcpy(overtaken.address, &overtaken.old, overtaken.size);
}

static void step(const void *place, bool changes)
{
    bool matters = overtaken.address && memcmp(overtaken.address, &overtaken.old, overtaken.size);

    fault_point(place, changed, matters ? unmake : NULL);
    changed = changes;
    overtaken.address = NULL;
}

void route_barrier(void)
{
    movable.address = NULL;
}

void route_fence(const char *name)
{
    (void)name;
    route_barrier();
}

void opaque_step(const void *place, bool changes)
{
    step(place, changes);
    route_barrier();
}

static void before_load(const void *place, const volatile void *address, uint64_t size)
{
    if (locate(address, size))
        step(place, false);
}

static void before_store(const void *place, volatile void *address, uint64_t size, int order)
{
    if (order != __ATOMIC_RELAXED)
        route_barrier();
    if (!locate(address, size))
        return;
    step(place, true);
    if (movable.address != address)
        overtaken = movable;
    movable = (store){(void *)address, size, 0};
    memcpy(&movable.old, (void *)address, size);
}

static void before_update(const void *place, const volatile void *address, uint64_t size)
{
    if (locate(address, size))
        step(place, true);
    route_barrier();
}

/* A fault can come between a copy's halves. */
void *route_memmove(void *to, const void *from, unsigned long size)
{
    for (uint64_t done = 0, part = size > 16 ? size / 2 : size; done < size; part = size - done) {
        before_load(CALLER, (const char *)from + done, part);
        before_update(CALLER, (char *)to + done, part);
        memmove((char *)to + done, (const char *)from + done, part);
        done += part;
    }
    return to;
}

void *route_memset(void *to, int byte, unsigned long size)
{
    for (uint64_t done = 0, part = size > 16 ? size / 2 : size; done < size; part = size - done) {
        before_update(CALLER, (char *)to + done, part);
        memset((char *)to + done, byte, part);
        done += part;
    }
    return to;
}

/* clang-format off */
void __tsan_init(void) {}
void __tsan_read16(void *address) { before_load(CALLER, address, 16); }
void __tsan_write16(void *address) { before_update(CALLER, address, 16); }
void __tsan_read_range(void *address, uint64_t size) { before_load(CALLER, address, size); }
void __tsan_write_range(void *address, uint64_t size) { before_update(CALLER, address, size); }
/* clang-format on */

#define UPDATE(T, bits, name, builtin)                                      \
    T __tsan_atomic##bits##_##name(volatile T *address, T value, int order) \
    {                                                                       \
        (void)order;                                                        \
        before_update(CALLER, address, sizeof(T));                          \
        return builtin(address, value, __ATOMIC_RELAXED);                   \
    }

#define WIDTH(T, bits, size)                                                                      \
    UPDATE(T, bits, exchange, __atomic_exchange_n)                                                \
    UPDATE(T, bits, fetch_add, __atomic_fetch_add)                                                \
    UPDATE(T, bits, fetch_and, __atomic_fetch_and)                                                \
    UPDATE(T, bits, fetch_or, __atomic_fetch_or)                                                  \
    UPDATE(T, bits, fetch_xor, __atomic_fetch_xor)                                                \
    void __tsan_read##size(void *address)                                                         \
    {                                                                                             \
        before_load(CALLER, address, size);                                                       \
    }                                                                                             \
    void __tsan_write##size(void *address)                                                        \
    {                                                                                             \
        before_store(CALLER, address, size, __ATOMIC_RELAXED);                                    \
    }                                                                                             \
    T __tsan_atomic##bits##_load(const volatile T *address, int order)                            \
    {                                                                                             \
        (void)order;                                                                              \
        before_load(CALLER, address, size);                                                       \
        return *address;                                                                          \
    }                                                                                             \
    void __tsan_atomic##bits##_store(volatile T *address, T value, int order)                     \
    {                                                                                             \
        before_store(CALLER, address, size, order);                                               \
        *address = value;                                                                         \
    }                                                                                             \
    bool __tsan_atomic##bits##_compare_exchange_strong(volatile T *address, T *expected, T value, \
                                                       int order, int failure)                    \
    {                                                                                             \
        (void)order, (void)failure;                                                               \
        before_update(CALLER, address, size);                                                     \
        return __atomic_compare_exchange_n(address, expected, value, false, 0, 0);                \
    }

WIDTH(uint8_t, 8, 1)
WIDTH(uint16_t, 16, 2)
WIDTH(uint32_t, 32, 4)
WIDTH(uint64_t, 64, 8)
