/* A process's handle on a channel, and what each kind of channel provides.
 *
 * A kind moves records. All else is shared: blocks for long messages, waiting and taking turns,
 * views, descriptors for event loops, opening and closing.
 */
#ifndef PYFENCE_CHANNEL_HANDLE_H
#define PYFENCE_CHANNEL_HANDLE_H

#include "../shm/members.h"
#include "../shm/recovery.h"
#include "channel_layout.h"
#include "short_lock.h"

/* Beside PYFENCE_SENDS and PYFENCE_RECEIVES in `ready`. */
enum { PYFENCE_PREPARED = 4 };

/* How long a receiver polls while others sleep. */
enum { PYFENCE_POLL_NS = 20000 };

typedef struct {
    const pyfence_span *pieces;
    uint64_t count, size;
    pyfence_mapping *block; /* if the message lies there instead; then it has been admitted */
    bool admitted;
} pyfence_outgoing;

typedef struct {
    void *buffer;
    uint64_t room;
    bool any_block; /* a message in a block is taken whatever the room */
    uint64_t size;
    pyfence_mapping *block; /* held, if the message lies there; otherwise it has been copied */
} pyfence_incoming;

/* None of these sleeps. Where there is no room or no message, they give PYFENCE_TIMEOUT. */
typedef struct {
    uint64_t number, handle_size;
    bool wakes_one;        /* a message or its room is for one sleeper alone */
    bool waits_for_memory; /* a sender that is short of memory is as if short of room */

    /* The bytes that follow the header, or UINT64_MAX for bad settings. */
    uint64_t (*measure)(const pyfence_channel_settings *settings);

    /* Sets the handle's pointers and limits for a role. False if there is no such role. */
    bool (*bind)(pyfence_channel *channel, uint64_t role);

    int (*format)(pyfence_channel *channel);
    int (*join)(pyfence_channel *channel);
    bool (*abandoned)(pyfence_channel *channel); /* may create take its name over? */
    void (*close)(pyfence_channel *channel);     /* after the role has been given up */

    /* Is there room? With `grant`, it may be promised: that much is then in this member's grant. */
    int (*admit)(pyfence_channel *channel, uint64_t size, uint64_t *grant);
    int (*append)(pyfence_channel *channel, const pyfence_outgoing *message);

    /* Without a `message` it only looks. */
    int (*take)(pyfence_channel *channel, pyfence_incoming *message);

    /* Like take, but it gives the newest message and leaves it. NULL if the kind keeps none. */
    int (*peek)(pyfence_channel *channel, pyfence_incoming *message);

    /* PYFENCE_SHUTDOWN or PYFENCE_PEER_DIED if nobody is left on the other side. */
    int (*check_peers)(pyfence_channel *channel);

    int (*watch)(pyfence_channel *channel, int *descriptor);
    int (*backlog)(pyfence_channel *channel, uint64_t *count, uint64_t *nbytes, bool *full);
} pyfence_channel_kind;

/* A kind's handle starts with this. */
struct pyfence_channel {
    pyfence_heap heap;
    const pyfence_channel_kind *kind;
    pyfence_segment *segment;
    struct pyfence_channel_shared *shared;
    pyfence_channel_settings settings; /* checked, and never read from shared memory again */
    uint64_t uses, role;

    /* From bind. */
    pyfence_direction *in, *out;
    uint64_t *role_word; /* or NULL */
    bool exclusive;
    uint64_t inline_limit;
    int64_t send_slack_ns, receive_slack_ns; /* see waiting.c */
    uint64_t *level; /* set once the descriptor must be kept in step with the messages */

    int doorbell[2];
    PYFENCE_ALIGNED uint64_t own_level, forks;
    struct pyfence_notifier *notifiers[2];

    PYFENCE_ALIGNED uint64_t gap1[16];
    int64_t check_at;
    uint64_t departures, end_announced;
    uint64_t gap2[16];
    uint64_t streak; /* messages received since the last wait */
    uint64_t gap3[16];
    uint64_t references; /* the caller's, and one for each view */
    uint64_t sleepers;
};

static inline unsigned char *pyfence_channel_body(const pyfence_channel *channel)
{
    return (unsigned char *)channel->shared + PYFENCE_CHANNEL_HEADER_SIZE;
}

int pyfence_channel_prepare_for(pyfence_channel *channel, uint64_t use);

PYFENCE_HOT int pyfence_channel_ready(pyfence_channel *channel, uint64_t use)
{
    /* Shows the membership. Pairs with the release in pyfence_channel_prepare_for(). */
    if (PYFENCE_RARELY(!(pyfence_atomic_u64_load(&channel->segment->ready, PYFENCE_ACQUIRE) & use)))
        return pyfence_channel_prepare_for(channel, use);
    return pyfence_layout_intact(&channel->shared->tag, PYFENCE_CHANNEL_TAG) ? PYFENCE_OK
                                                                             : PYFENCE_CORRUPT;
}

/* Clears up after the dead, and asks the kind about the other side. It makes system calls. */
int pyfence_channel_check(pyfence_channel *channel);

/* Checks if an end has been closed since the last time, or some milliseconds have passed. */
PYFENCE_HOT int pyfence_channel_check_if_due(pyfence_channel *channel)
{
    if (pyfence_word(&channel->shared->departures) == pyfence_word(&channel->departures) &&
        pyfence_os_roughly_now() < pyfence_time(&channel->check_at))
        return PYFENCE_OK;
    return pyfence_channel_check(channel);
}

/* These two follow a seq_cst read-modify-write or fence, as pyfence_crowd_wake() does. */
PYFENCE_HOT void pyfence_wake_receivers(pyfence_direction *direction, bool all)
{
    uint64_t polled = all ? 0 : pyfence_load(&direction->polled_until);

    if (!polled || polled - (uint64_t)pyfence_os_now() > PYFENCE_POLL_NS)
        pyfence_crowd_wake(&direction->readable, all);
}

PYFENCE_HOT void pyfence_wake_senders(pyfence_direction *direction, bool all)
{
    pyfence_crowd_wake(&direction->first, true);
    /* Pairs with the exchange in pyfence_turn_end(). */
    if (!pyfence_atomic_i64_load(&direction->turn, PYFENCE_SEQ_CST))
        pyfence_crowd_wake(&direction->writable, all);
}

/* Wakes whoever waits for what this handle might have sent or received. */
void pyfence_channel_announce_departure(pyfence_channel *channel);

/* Takes back what admit has granted. */
void pyfence_channel_retract(pyfence_channel *channel, uint64_t grant);

void pyfence_channel_unreference(pyfence_channel *channel);

PYFENCE_HOT void pyfence_gather(unsigned char *into, const pyfence_outgoing *message)
{
    for (uint64_t i = 0; i < message->count; into += message->pieces[i++].size)
        pyfence_copy(into, message->pieces[i].data, message->pieces[i].size);
}

/* A receiver's atomic step keeps the processor from running ahead to the next messages by itself.
 */
PYFENCE_HOT void pyfence_prefetch_messages(const pyfence_channel *channel, const void *message)
{
    enum { FROM_STREAK = 8, DISTANCE = 512 };

    if (pyfence_word(&channel->streak) >= FROM_STREAK) {
        pyfence_prefetch_read((uintptr_t)message + DISTANCE);
        pyfence_prefetch_read((uintptr_t)message + DISTANCE + 64);
    }
}

/* Holds and maps the block of a message that has not been taken yet. */
int pyfence_channel_hold(pyfence_channel *channel, uint64_t number, pyfence_incoming *message);

#endif
