#include "waiting.h"

#include <errno.h>

enum {
    TURN_AFTER_NS = 10000000,
    TURN_LEASE_NS = 150000000,
    RECEIVER_PASSES_NS = 100000000,
    BUSY_NAP_NS = 5000000,
    STREAM = 2, /* so many messages without a wait are a stream, and fewer a conversation */
    SLACK_FOR_EACH_NS = 256
};

/* The crowd in which a wait last slept. */
enum { NOWHERE, WITH_THE_OTHERS, FIRST };

typedef struct {
    pyfence_channel *channel;
    uint64_t size;
    int64_t since;
} request;

bool pyfence_turn_allows(pyfence_channel *channel, int64_t since)
{
    int64_t turn = pyfence_time(&channel->out->turn), now = pyfence_os_now();

    if (!turn || turn == since)
        return true;
    if ((uint64_t)pyfence_time(&channel->out->turn_until) - (uint64_t)now >
        2 * (uint64_t)TURN_LEASE_NS) {
        pyfence_turn_end(channel, turn);
        return true;
    }
    /* The turn may be waiting for this very process to receive. */
    return channel->in == channel->out &&
           pyfence_word(&channel->segment->ready) & PYFENCE_RECEIVES && since &&
           now - since > RECEIVER_PASSES_NS;
}

static bool claim_turn(pyfence_direction *direction, int64_t since, int64_t now)
{
    int64_t turn = pyfence_time(&direction->turn);

    if (now - since < TURN_AFTER_NS || (turn && turn < since))
        return false;
    pyfence_time_set(&direction->turn_until, now + TURN_LEASE_NS);
    return pyfence_atomic_i64_compare_exchange(&direction->turn, &turn, since, PYFENCE_RELAXED);
}

void pyfence_turn_end(pyfence_channel *channel, int64_t since)
{
    /* A receiver that still saw the turn has woken none of the others. Pairs with the load in
     * pyfence_wake_senders(). */
    if (since && pyfence_time(&channel->out->turn) == since &&
        pyfence_atomic_i64_compare_exchange(&channel->out->turn, &since, 0, PYFENCE_SEQ_CST))
        pyfence_wake_senders(channel->out, !channel->kind->wakes_one);
}

static int look(void *channel)
{
    int status = pyfence_channel_ready(channel, PYFENCE_RECEIVES);

    return status == PYFENCE_OK ? ((pyfence_channel *)channel)->kind->take(channel, NULL) : status;
}

int pyfence_channel_has_message(pyfence_channel *channel)
{
    int status = look(channel), peers;

    if (status != PYFENCE_TIMEOUT || (peers = pyfence_channel_check_if_due(channel)) == PYFENCE_OK)
        return status;
    status = channel->kind->take(channel, NULL); /* what was sent just before the end */
    return status == PYFENCE_TIMEOUT ? peers : status;
}

int pyfence_channel_has_room(pyfence_channel *channel, uint64_t size, int64_t since)
{
    int status = pyfence_channel_may_send(channel, since);

    return status == PYFENCE_OK ? channel->kind->admit(channel, size, NULL) : status;
}

static int poll_message(void *context)
{
    return pyfence_channel_has_message(((request *)context)->channel);
}

static int poll_room(void *context)
{
    const request *it = context;

    return pyfence_channel_has_room(it->channel, it->size, it->since);
}

static pyfence_crowd *crowd_of(const pyfence_channel *channel, uint64_t use, uint64_t which)
{
    if (use == PYFENCE_RECEIVES)
        return &channel->in->readable;
    return which == FIRST ? &channel->out->first : &channel->out->writable;
}

static int64_t time_left(pyfence_channel_wait *wait, int64_t now)
{
    if (!wait->since)
        wait->since = now;
    return wait->timeout_ns < 0 ? INT64_MAX : wait->timeout_ns - (now - wait->since);
}

/* A side that keeps catching up with the other takes away the cache lines that the other is about
 * to write. So it first lets the other get ahead. A receiver's slack grows only while the sender is
 * fast enough to fill it. */
static int64_t slack_for(const pyfence_channel *channel, uint64_t use, uint64_t streak)
{
    if (use == PYFENCE_SENDS)
        return channel->send_slack_ns;
    if (streak < STREAM)
        return 0;
    return streak < (uint64_t)channel->receive_slack_ns / SLACK_FOR_EACH_NS
               ? (int64_t)streak * SLACK_FOR_EACH_NS
               : channel->receive_slack_ns;
}

static bool more_messages(void *context)
{
    const request *it = context;
    uint64_t count, nbytes;
    bool full;

    return it->channel->kind->backlog(it->channel, &count, &nbytes, &full) != PYFENCE_OK ||
           count > it->size;
}

/* While other receivers sleep, a message is rare or is the answer to what this one has just done.
 * So one of them polls briefly, and meanwhile senders wake nobody: a sleeper would run with cold
 * caches. If the poller is killed or stopped, the watcher finds the message. */
static int poll_for_the_crowd(pyfence_channel *channel, const pyfence_sleeper *sleeper)
{
    pyfence_timer timer = pyfence_timer_of(pyfence_shorter(sleeper->left, PYFENCE_POLL_NS));
    uint64_t *word = &channel->in->polled_until, seen = pyfence_word(word);
    uint64_t now = (uint64_t)pyfence_os_now(), until = now + PYFENCE_POLL_NS;
    request it = {NULL, 1, 0};
    int status;

    if (seen - now <= PYFENCE_POLL_NS || !pyfence_swap(word, seen, until))
        return PYFENCE_TIMEOUT;
    status = pyfence_spin_until(sleeper->poll, sleeper->context, &timer);
    pyfence_swap(word, until, 0);
    it.channel = channel;
    if ((status != PYFENCE_OK && status != PYFENCE_TIMEOUT) || more_messages(&it))
        pyfence_crowd_wake(&channel->in->readable, false);
    return status;
}

static int spin(pyfence_channel *channel, uint64_t use, const pyfence_sleeper *sleeper)
{
    pyfence_timer timer = pyfence_timer_of(sleeper->left);
    uint64_t streak = pyfence_word(&channel->streak);
    int64_t slack = slack_for(channel, use, streak);

    if (use == PYFENCE_RECEIVES) {
        pyfence_word_set(&channel->streak, 0);
        if (channel->kind->wakes_one && streak < STREAM &&
            pyfence_crowd_watched(&channel->in->readable, 0))
            return streak ? poll_for_the_crowd(channel, sleeper) : PYFENCE_TIMEOUT;
    }
    if (slack && slack < sleeper->left)
        pyfence_spin_for(slack);
    if (use == PYFENCE_RECEIVES) /* the peers can be checked before sleeping */
        return pyfence_spin_until(look, channel, &timer);
    return pyfence_spin_until(sleeper->poll, sleeper->context, &timer);
}

static int sleep_once(pyfence_channel *channel, uint64_t use, pyfence_sleeper *sleeper,
                      pyfence_channel_wait *wait)
{
    int64_t now = pyfence_os_now();
    uint64_t which = WITH_THE_OTHERS;
    int status;

    if ((sleeper->left = time_left(wait, now)) <= 0)
        return PYFENCE_TIMEOUT;
    if (use == PYFENCE_SENDS && claim_turn(channel->out, wait->since, now))
        which = FIRST;
    if (wait->slept != which)
        pyfence_channel_stop_sleeping(channel, use, 0, wait);
    sleeper->lease = wait->lease;
    /* The fence in pyfence_crowd_sleep() keeps this before the look at `ready`. */
    pyfence_atomic_u64_fetch_add(&channel->sleepers, 1, PYFENCE_RELAXED);
    status = pyfence_crowd_sleep(crowd_of(channel, use, which), sleeper);
    pyfence_atomic_u64_fetch_sub(&channel->sleepers, 1, PYFENCE_RELAXED);
    wait->slept = which;
    wait->lease = sleeper->lease;
    return status;
}

int pyfence_channel_await(pyfence_channel *channel, uint64_t use, uint64_t size,
                          pyfence_channel_wait *wait)
{
    request it = {NULL, 0, 0};
    pyfence_sleeper sleeper = {NULL, NULL, 0, 0};
    int status = PYFENCE_TIMEOUT;

    sleeper.poll = use == PYFENCE_SENDS ? poll_room : poll_message;
    sleeper.context = &it;
    /* Reading the clock would add to each round trip, and only a sender's turn depends on it. */
    sleeper.left = wait->timeout_ns < 0 && use == PYFENCE_RECEIVES
                       ? INT64_MAX
                       : time_left(wait, pyfence_os_now());
    it.channel = channel, it.size = size, it.since = wait->since;
    if (sleeper.left > 0 && wait->slept == NOWHERE)
        status = spin(channel, use, &sleeper);
    if (sleeper.left > 0 && status == PYFENCE_TIMEOUT)
        status = sleep_once(channel, use, &sleeper, wait);
    if (status != PYFENCE_TIMEOUT || time_left(wait, pyfence_os_now()) > 0)
        return status;
    pyfence_time_set(&channel->check_at,
                     0); /* nobody gives up on a peer that is known to be gone */
    return sleeper.poll(&it);
}

static bool more_room(void *context)
{
    const request *it = context;

    return !pyfence_time(&it->channel->out->turn) &&
           it->channel->kind->admit(it->channel, 0, NULL) != PYFENCE_TIMEOUT;
}

void pyfence_channel_stop_sleeping(pyfence_channel *channel, uint64_t use, uint64_t takes,
                                   pyfence_channel_wait *wait)
{
    bool (*more)(void *) = use == PYFENCE_SENDS ? more_room : more_messages;
    request it = {NULL, 0, 0};

    if (wait->slept == NOWHERE)
        return;
    it.channel = channel, it.size = takes;
    /* A child that a signal handler forked in the middle of a wait is no member yet. */
    if (pyfence_word(&channel->heap.region->member))
        pyfence_crowd_leave(crowd_of(channel, use, wait->slept), wait->lease,
                            channel->kind->wakes_one && wait->slept != FIRST ? more : NULL, &it);
    wait->slept = NOWHERE;
    wait->lease = 0;
}

static void end_wait(pyfence_channel *channel, uint64_t use, uint64_t takes,
                     pyfence_channel_wait *wait)
{
    if (use == PYFENCE_SENDS)
        pyfence_turn_end(channel, wait->since);
    pyfence_channel_stop_sleeping(channel, use, takes, wait);
}

void pyfence_channel_abandon(pyfence_channel *channel, uint64_t use, pyfence_channel_wait *wait)
{
    end_wait(channel, use, 0, wait);
    /* The last step may have been woken for a message that the caller will not take now. */
    if (use == PYFENCE_RECEIVES && channel->kind->wakes_one)
        pyfence_wake_receivers(channel->in, false);
}

int pyfence_channel_conclude(pyfence_channel *channel, uint64_t use, int status,
                             pyfence_channel_wait *wait)
{
    if (status == PYFENCE_TIMEOUT || status == PYFENCE_BUSY) {
        int64_t left = time_left(wait, pyfence_os_now());

        if (left > 0 && status == PYFENCE_BUSY)
            pyfence_os_nap(pyfence_shorter(left, BUSY_NAP_NS));
        if (left > 0)
            return PYFENCE_AGAIN;
        status = PYFENCE_TIMEOUT;
    }
    if (wait->since) {
        int cause = errno;

        end_wait(channel, use, status == PYFENCE_OK, wait);
        errno = cause;
    }
    return status;
}
