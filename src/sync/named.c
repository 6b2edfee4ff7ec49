/* create, attach and close of lock.h. */
#include <stdlib.h>

#include "../shm/attach.h"
#include "../shm/error.h"
#include "cells.h"

typedef struct {
    pyfence_condition object; /* the largest of the handles, which all start alike */
    pyfence_segment *segment;
} named;

/* Owns the segment. */
static int open_on(void *context, pyfence_segment *segment)
{
    uint64_t kind = segment->region->header.kind;
    named *it = calloc(1, sizeof *it);
    int status = it ? pyfence_sync_open(&it->object.sync, segment, kind, PYFENCE_NAMED_CELL)
                    : pyfence_fail_to_allocate();

    if (status == PYFENCE_OK && kind == PYFENCE_KIND_CONDITION)
        status = pyfence_sync_open(&it->object.lock.sync, segment, PYFENCE_KIND_RLOCK,
                                   PYFENCE_NAMED_LOCK_CELL);
    if (status != PYFENCE_OK) {
        pyfence_segment_close(segment);
        free(it);
        return status;
    }
    it->segment = segment;
    *(void **)context = it;
    return PYFENCE_OK;
}

static int create(void **made, const char *name, uint64_t kind, uint64_t value)
{
    pyfence_sync_settings settings = {0, 0, PYFENCE_FOREVER};
    pyfence_segment *segment;
    int status;

    settings.kind = kind, settings.value = value;
    status = pyfence_sync_make(&segment, pyfence_name_of(name), &settings);
    return status == PYFENCE_OK ? open_on(made, segment) : status;
}

static int attach(void **made, const char *name, uint64_t kind, uint64_t or_kind,
                  int64_t timeout_ns)
{
    int status = pyfence_attach(name, kind, timeout_ns, open_on, made);

    return status == PYFENCE_FOREIGN ? pyfence_attach(name, or_kind, 0, open_on, made) : status;
}

static void close_named(void *handle)
{
    if (handle)
        pyfence_segment_close(((named *)handle)->segment);
    free(handle);
}

/* Sets *handle only on success. */
#define RETURN_MADE(handle, valid, call)                         \
    void *made = NULL;                                           \
    int status = (handle) && (valid) ? (call) : PYFENCE_INVALID; \
    if (status == PYFENCE_OK)                                    \
        *(handle) = made;                                        \
    return status

#define ATTACH_AND_CLOSE(type, kind, or_kind)                                                  \
    int pyfence_##type##_attach(pyfence_##type **handle, const char *name, int64_t timeout_ns) \
    {                                                                                          \
        RETURN_MADE(handle, true, attach(&made, name, kind, or_kind, timeout_ns));             \
    }                                                                                          \
    void pyfence_##type##_close(pyfence_##type *handle)                                        \
    {                                                                                          \
        close_named(handle);                                                                   \
    }

ATTACH_AND_CLOSE(lock, PYFENCE_KIND_LOCK, PYFENCE_KIND_RLOCK)
ATTACH_AND_CLOSE(semaphore, PYFENCE_KIND_SEMAPHORE, PYFENCE_KIND_BOUNDED_SEMAPHORE)
ATTACH_AND_CLOSE(event, PYFENCE_KIND_EVENT, PYFENCE_KIND_EVENT)
ATTACH_AND_CLOSE(condition, PYFENCE_KIND_CONDITION, PYFENCE_KIND_CONDITION)
ATTACH_AND_CLOSE(barrier, PYFENCE_KIND_BARRIER, PYFENCE_KIND_BARRIER)

int pyfence_lock_create(pyfence_lock **lock, const char *name, unsigned flags)
{
    uint64_t kind = flags & PYFENCE_LOCK_RECURSIVE ? PYFENCE_KIND_RLOCK : PYFENCE_KIND_LOCK;

    RETURN_MADE(lock, flags <= (PYFENCE_LOCK_RECURSIVE | PYFENCE_LOCK_NO_POISON),
                create(&made, name, kind, !(flags & PYFENCE_LOCK_NO_POISON)));
}

int pyfence_semaphore_create(pyfence_semaphore **semaphore, const char *name, uint32_t value,
                             unsigned flags)
{
    uint64_t kind = flags ? PYFENCE_KIND_BOUNDED_SEMAPHORE : PYFENCE_KIND_SEMAPHORE;

    RETURN_MADE(semaphore, flags <= PYFENCE_SEMAPHORE_BOUNDED, create(&made, name, kind, value));
}

int pyfence_event_create(pyfence_event **event, const char *name)
{
    RETURN_MADE(event, true, create(&made, name, PYFENCE_KIND_EVENT, 0));
}

int pyfence_condition_create(pyfence_condition **condition, const char *name)
{
    RETURN_MADE(condition, true, create(&made, name, PYFENCE_KIND_CONDITION, 0));
}

int pyfence_barrier_create(pyfence_barrier **barrier, const char *name, uint32_t parties)
{
    RETURN_MADE(barrier, true, create(&made, name, PYFENCE_KIND_BARRIER, parties));
}
