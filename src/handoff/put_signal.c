#include "../put_signal.h"

#include "copy.h"
#include "layout.h"
#include "../wait/sleep.h"

#define TAG PYFENCE_TAG('P', 'F', 'S', 'G', 1)

struct pyfence_signal_shared {
    uint64_t tag;
    uint64_t value;
    uint32_t flags;
    uint32_t event;
};

typedef struct {
    const pyfence_signal *handle;
    int comparison;
    uint64_t value, seen;
} condition;

static int open_handle(pyfence_signal *handle, struct pyfence_signal_shared *shared)
{
    unsigned flags = shared->flags;

    if (flags > PYFENCE_POLL)
        return PYFENCE_CORRUPT;
    handle->shared = shared;
    handle->event = flags & PYFENCE_POLL ? NULL : &shared->event;
    return PYFENCE_OK;
}

int pyfence_signal_create(pyfence_signal *handle, void *memory, uint64_t size, unsigned flags)
{
    struct pyfence_signal_shared *shared = memory;
    int status = pyfence_layout_fits(memory, size, PYFENCE_SIGNAL_NBYTES);

    if (status != PYFENCE_OK)
        return status;
    if (flags > PYFENCE_POLL)
        return PYFENCE_INVALID;
    pyfence_layout_clear(memory, PYFENCE_SIGNAL_NBYTES);
    shared->flags = flags;
    pyfence_layout_publish(&shared->tag, TAG);
    return open_handle(handle, shared);
}

int pyfence_signal_attach(pyfence_signal *handle, void *memory, uint64_t size)
{
    int status = pyfence_layout_find(memory, size, PYFENCE_SIGNAL_NBYTES, TAG);

    return status == PYFENCE_OK ? open_handle(handle, memory) : status;
}

uint64_t *pyfence_signal_address(const pyfence_signal *handle)
{
    return &handle->shared->value;
}

int pyfence_signal_load(const pyfence_signal *handle, uint64_t *value)
{
    /* Makes the data readable. Pairs with the releases in publish(). */
    *value = pyfence_atomic_u64_load(&handle->shared->value, PYFENCE_ACQUIRE);
    return pyfence_layout_intact(&handle->shared->tag, TAG) ? PYFENCE_OK : PYFENCE_CORRUPT;
}

static int check(const pyfence_signal *handle, int op)
{
    if (op != PYFENCE_SIGNAL_SET && op != PYFENCE_SIGNAL_ADD)
        return PYFENCE_INVALID;
    return pyfence_layout_intact(&handle->shared->tag, TAG) ? PYFENCE_OK : PYFENCE_CORRUPT;
}

static void publish(pyfence_signal *handle, uint64_t value, int op)
{
    /* Publishes the data. Pairs with the acquire in pyfence_signal_load().
     *
     *   writer                    reader
     *   copy to dest              load-acquire value
     *   release value             read dest
     */
    if (op == PYFENCE_SIGNAL_SET)
        pyfence_atomic_u64_store(&handle->shared->value, value, PYFENCE_RELEASE);
    else
        pyfence_atomic_u64_fetch_add(&handle->shared->value, value, PYFENCE_RELEASE);
    pyfence_wake(handle->event);
}

int pyfence_signal_update(pyfence_signal *handle, uint64_t value, int op)
{
    int status = check(handle, op);

    if (status == PYFENCE_OK)
        publish(handle, value, op);
    return status;
}

static bool overlap(const void *a, uint64_t a_size, const void *b, uint64_t b_size)
{
    return a_size && b_size &&
           ((uintptr_t)a - (uintptr_t)b < b_size || (uintptr_t)b - (uintptr_t)a < a_size);
}

int pyfence_signal_put(pyfence_signal *handle, void *dest, const void *src, uint64_t size,
                       uint64_t value, int op)
{
    int status = check(handle, op);

    if (status != PYFENCE_OK)
        return status;
    if (overlap(dest, size, src, size) ||
        overlap(dest, size, handle->shared, PYFENCE_SIGNAL_NBYTES))
        return PYFENCE_INVALID;
    pyfence_copy(dest, src, size);
    publish(handle, value, op);
    return PYFENCE_OK;
}

static int satisfied(void *context)
{
    /* Whether each comparison holds for less (bit 0), equal (bit 1) and greater (bit 2). */
    static const unsigned char holds[] = {
        [PYFENCE_CMP_EQ] = 2, [PYFENCE_CMP_NE] = 5, [PYFENCE_CMP_GT] = 4,
        [PYFENCE_CMP_GE] = 6, [PYFENCE_CMP_LT] = 1, [PYFENCE_CMP_LE] = 3,
    };
    condition *c = context;
    int status = pyfence_signal_load(c->handle, &c->seen);
    int relation = (c->seen >= c->value) + (c->seen > c->value);

    return status != PYFENCE_OK || holds[c->comparison] >> relation & 1 ? status : PYFENCE_TIMEOUT;
}

int pyfence_signal_wait_until(pyfence_signal *handle, int comparison, uint64_t value,
                              uint64_t *seen, int64_t timeout_ns)
{
    pyfence_timer timer = pyfence_timer_of(timeout_ns);
    condition c = {handle, comparison, value, 0};
    int status;

    if (comparison < PYFENCE_CMP_EQ || comparison > PYFENCE_CMP_LE)
        return PYFENCE_INVALID;
    status = pyfence_sleep_until(handle->event, satisfied, &c, &timer);
    if (seen)
        *seen = c.seen;
    return status;
}
