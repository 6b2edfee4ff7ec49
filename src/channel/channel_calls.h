/* What the bindings need of channels, beyond channel.h.
 *
 * A wait is a series of steps, so that the caller can serve signals between them. A step tries,
 * sleeps at most once, and gives PYFENCE_AGAIN while there is time left. The try_ calls never
 * sleep, and give PYFENCE_TIMEOUT for anything that a step would have to look into.
 */
#ifndef PYFENCE_CHANNEL_CALLS_H
#define PYFENCE_CHANNEL_CALLS_H

#include "../channel.h"
#include "../copy_engine.h"
#include "../fifo.h"
#include "../shm/segment_calls.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { PYFENCE_SENDS = 1, PYFENCE_RECEIVES = 2 };

enum {
    PYFENCE_CHANNEL_MOST_READERS = 1024,
    PYFENCE_LATEST_MOST_KEPT = 65536,
    PYFENCE_CHANNEL_SIZE_BITS = 39,     /* no size or bound is larger than 2 to this power */
    PYFENCE_CHANNEL_MOST_INLINE = 32768 /* a longer message is always in a block of its own */
};

/* Another holder of this end closed it, or was killed using it. */
enum { PYFENCE_DROPPED = 33 };

typedef struct {
    uint64_t kind;
    uint64_t readers;  /* of a broadcast */
    uint64_t ring;     /* the capacity of a pipe or broadcast; create rounds it up */
    uint64_t maxsize;  /* a queue's bound on messages, or 0; the values that a Latest keeps */
    uint64_t capacity; /* a queue's bound on bytes, or 0 */
} pyfence_channel_settings;

typedef struct {
    pyfence_channel_settings settings;
    pyfence_segment *segment; /* borrowed, for describe and export */
    uint64_t role;            /* a pipe's end; in a broadcast 0, or the reader's index plus 1 */
    uint64_t uses;            /* PYFENCE_SENDS and PYFENCE_RECEIVES */
    int doorbell[2];          /* a pipe's, borrowed: to wait on and to ring. They may be the same */
} pyfence_channel_info;

/* The caller zeroes it and sets the timeout. */
typedef struct {
    int64_t timeout_ns;
    int64_t since; /* when the first try failed, which is also a sender's place in the line */
    int64_t lease;
    uint64_t slept;
} pyfence_channel_wait;

/* Opening. Each of the last three owns `segment` and the descriptors, unless it gives
 * PYFENCE_WRONG_VERSION, which leaves them to the caller.
 *
 *   create    as the public calls; a pipe needs a name here
 *   join      takes the next free role. PYFENCE_NOT_FOUND for an object that is dead and has
 * nothing for a newcomer, or not ready yet: look for the name again. PYFENCE_AGAIN likewise,
 *             but the error is set, and if time runs out it is PYFENCE_REFUSED import    a copy of
 * a handle that was exported with this role, these uses and this doorbell inspect   no role: for
 * describe and backlog only
 */
int pyfence_channel_create(pyfence_channel **channel, pyfence_name name,
                           const pyfence_channel_settings *settings);
int pyfence_channel_join(pyfence_channel **channel, pyfence_segment *segment);
int pyfence_channel_import(pyfence_channel **channel, pyfence_segment *segment, uint64_t role,
                           uint64_t uses, int waits_on, int rings);
int pyfence_channel_inspect(pyfence_channel **channel, pyfence_segment *segment);
void pyfence_channel_describe(const pyfence_channel *channel, pyfence_channel_info *info);

/* Makes this process the user of the end, as any first call does. */
int pyfence_channel_prepare(pyfence_channel *channel);

/* Takes a use away for good. */
void pyfence_channel_forbid(pyfence_channel *channel, uint64_t uses);

/* Like close, for a handle that was merely dropped: a forked child may go on with its copy. */
void pyfence_channel_drop(pyfence_channel *channel);

/* Before a fork, for a broadcast's end: one of PYFENCE_PLAN_*. */
void pyfence_channel_plan_fork(pyfence_channel *channel, int plan);

/* Sending. publish sends `size` bytes of a reserved view and leaves it valid, until release. It
 * gives PYFENCE_INVALID for a view that is not open for that: sent already, or the parent's. */
int pyfence_channel_try_send(pyfence_channel *channel, const void *data, uint64_t size);
int pyfence_channel_send_step(pyfence_channel *channel, const pyfence_span *pieces, uint64_t count,
                              pyfence_channel_wait *wait);
/* Packs strided pieces straight into the block of a message that is long enough to have one. */
int pyfence_channel_pack_step(pyfence_channel *channel, const pyfence_view *pieces, uint64_t count,
                              pyfence_channel_wait *wait);
int pyfence_channel_reserve_step(pyfence_channel *channel, pyfence_channel_view *view,
                                 uint64_t size, pyfence_channel_wait *wait);
int pyfence_channel_publish_step(pyfence_channel_view *view, uint64_t size,
                                 pyfence_channel_wait *wait);

/* Only waits. After PYFENCE_OK the wait and its turn go on, so make a send step with it. */
int pyfence_channel_room_step(pyfence_channel *channel, uint64_t size, pyfence_channel_wait *wait);

/* Receiving: try, and after PYFENCE_TIMEOUT make poll steps until one gives PYFENCE_OK; then try
 * again, and go on with the same `wait` if another receiver was first.
 *
 * try_recv copies the message to `buffer`. If there is a `view`, a message in a block of its own
 * comes in that instead, whatever the room, and otherwise view->data is NULL. PYFENCE_TOO_SMALL
 * leaves the message and sets `size`. */
int pyfence_channel_try_recv(pyfence_channel *channel, void *buffer, uint64_t room, uint64_t *size,
                             pyfence_channel_view *view);
/* try_peek is like try_recv, for the newest value of a Latest, which it leaves. */
int pyfence_channel_try_peek(pyfence_channel *channel, void *buffer, uint64_t room, uint64_t *size,
                             pyfence_channel_view *view);
int pyfence_channel_try_borrow(pyfence_channel *channel, pyfence_channel_view *view);
int pyfence_channel_poll_step(pyfence_channel *channel, pyfence_channel_wait *wait);

/* Ends a wait after PYFENCE_AGAIN, so that others need not wait for its turn to lapse. */
void pyfence_channel_abandon(pyfence_channel *channel, uint64_t use, pyfence_channel_wait *wait);

/* For event loops. Each gives a descriptor, borrowed and the same at each call in one process, that
 * becomes readable once a try is worth making: at once, if it is now. Then it stays readable until
 * the next call. A sender keeps its place by putting the `since` of its first failed step into all
 * later ones, and here. unwatch_room gives the place up. */
int pyfence_channel_watch_messages(pyfence_channel *channel, int *descriptor);
int pyfence_channel_watch_room(pyfence_channel *channel, uint64_t size, int64_t since,
                               int *descriptor);
void pyfence_channel_unwatch_room(pyfence_channel *channel);

/* What waits to be received; for a broadcast, by its slowest reader. */
int pyfence_channel_backlog(pyfence_channel *channel, uint64_t *count, uint64_t *nbytes,
                            bool *full);

bool pyfence_broadcast_reader_died(pyfence_channel *channel, uint64_t index);

/* Those that have neither closed nor died, attached yet or not. */
uint64_t pyfence_broadcast_readers_left(pyfence_channel *channel);

/* Like join, but PYFENCE_NOT_FOUND if the writer is gone. */
int pyfence_latest_join_live(pyfence_channel **reader, pyfence_segment *segment);

/* The number of the first value that a reader has neither had nor missed, and for a copy that
 * nobody uses yet, setting that. */
uint64_t pyfence_latest_tell(pyfence_channel *reader);
void pyfence_latest_seek(pyfence_channel *reader, uint64_t cursor, uint64_t missed);

#ifdef __cplusplus
}
#endif

/* After a try that found no message. True if one at most came since the last wait, so that the next
 * is likely an answer, for which the caller may try again at once. That counts as a wait. */
bool pyfence_channel_expect_answer(pyfence_channel *channel);

#endif
