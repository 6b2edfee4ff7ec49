#include "notifier.h"

#include <errno.h>
#include <stdlib.h>

#include "../os/socket.h"
#include "../os/thread.h"
#include "../shm/error.h"
#include "waiting.h"

enum { IDLE, WATCHING, ENDING };

typedef struct pyfence_notifier {
    pyfence_channel *channel;
    uint64_t use, forks;
    pyfence_thread *thread;
    int sockets[2];

    pyfence_mutex mutex; /* for the rest */
    uint32_t state;      /* the thread sleeps on it while it is IDLE */
    bool rung;
    uint64_t size;
    int64_t since;
} notifier;

static void set_state(notifier *it, uint32_t state)
{
    if (pyfence_atomic_u32_exchange(&it->state, state, PYFENCE_RELAXED) == IDLE && state != IDLE)
        pyfence_os_wake(&it->state, sizeof it->state, false);
}

/* Makes the socket say whether a try is worth making, and if it is not, watches for that. */
static void update(notifier *it)
{
    int status = it->use == PYFENCE_SENDS
                     ? pyfence_channel_has_room(it->channel, it->size, it->since)
                     : pyfence_channel_has_message(it->channel);
    bool ready = status != PYFENCE_TIMEOUT && status != PYFENCE_BUSY;

    if (ready && !it->rung)
        pyfence_socket_ring(it->sockets[1]);
    else if (!ready && it->rung)
        pyfence_socket_take(it->sockets[0], 1);
    it->rung = ready;
    set_state(it, ready ? IDLE : WATCHING);
}

static void run(void *context)
{
    pyfence_channel_wait wait = {PYFENCE_FOREVER, 0, 0, 0};
    notifier *it = context;
    int status = PYFENCE_TIMEOUT;

    for (;;) {
        uint64_t size;
        uint32_t state;
        bool waiting;

        pyfence_mutex_lock(&it->mutex);
        if (it->state == WATCHING && status != PYFENCE_TIMEOUT)
            update(it);
        state = it->state, size = it->size;
        waiting = state == WATCHING && it->since == wait.since;
        if (!waiting && it->use == PYFENCE_SENDS && it->since != wait.since)
            pyfence_turn_end(it->channel, wait.since);
        wait.since = it->since;
        pyfence_mutex_unlock(&it->mutex);

        if (!waiting)
            pyfence_channel_stop_sleeping(it->channel, it->use, 0, &wait);
        if (state == ENDING)
            return;
        status = PYFENCE_TIMEOUT;
        if (state == IDLE)
            pyfence_os_wait(&it->state, sizeof it->state, IDLE, INT64_MAX, PYFENCE_SECOND / 200);
        else if ((status = pyfence_channel_await(it->channel, it->use, size, &wait)) ==
                 PYFENCE_BUSY)
            pyfence_channel_conclude(it->channel, it->use, status, &wait);
    }
}

/* The thread of one that a child has inherited is not there. */
static void end(notifier *it)
{
    if (!it)
        return;
    if (it->thread && it->forks == pyfence_process.forks) {
        pyfence_mutex_lock(&it->mutex);
        it->since = 0;
        set_state(it, ENDING);
        pyfence_mutex_unlock(&it->mutex);
        pyfence_thread_join(it->thread);
    } else if (it->thread) {
        pyfence_thread_forget(it->thread);
    }
    pyfence_file_close(it->sockets[0]);
    pyfence_file_close(it->sockets[1]);
    free(it);
}

static int start(pyfence_channel *channel, uint64_t use, notifier **started)
{
    notifier *it = calloc(1, sizeof *it);

    if (!it)
        return pyfence_fail_to_allocate();
    it->channel = channel, it->use = use, it->forks = pyfence_process.forks;
    if (pyfence_socket_pair(it->sockets) != 0) {
        pyfence_fail_to("make a descriptor for the event loop");
        free(it);
        return PYFENCE_SYSTEM;
    }
    if (!(it->thread = pyfence_thread_start(run, it))) {
        end(it);
        return pyfence_fail(
            EAGAIN,
            "cannot start a thread for the event loop; end some threads, or raise `ulimit -u`");
    }
    *started = it;
    return PYFENCE_OK;
}

/* This process's notifier, or NULL if there is none and none is to be started. */
static int find(pyfence_channel *channel, uint64_t use, bool or_start, notifier **found)
{
    notifier **place = &channel->notifiers[use == PYFENCE_SENDS];
    int status = PYFENCE_OK;

    pyfence_mutex_lock(&pyfence_process.mutex);
    if (*place && (*place)->forks != pyfence_process.forks) {
        end(*place);
        *place = NULL;
    }
    if (!*place && or_start)
        status = start(channel, use, place);
    *found = *place;
    pyfence_mutex_unlock(&pyfence_process.mutex);
    return status;
}

static int watch(pyfence_channel *channel, uint64_t use, uint64_t size, int64_t since,
                 int *descriptor)
{
    notifier *it;
    int status = find(channel, use, true, &it);

    if (status != PYFENCE_OK)
        return status;
    pyfence_mutex_lock(&it->mutex);
    it->size = size;
    it->since = since ? since : it->since ? it->since : pyfence_os_now();
    update(it);
    pyfence_mutex_unlock(&it->mutex);
    *descriptor = it->sockets[0];
    return PYFENCE_OK;
}

int pyfence_notifier_watch_messages(pyfence_channel *channel, int *descriptor)
{
    return watch(channel, PYFENCE_RECEIVES, 0, 0, descriptor);
}

int pyfence_channel_watch_room(pyfence_channel *channel, uint64_t size, int64_t since,
                               int *descriptor)
{
    int status = size > PYFENCE_CHANNEL_LARGEST ? PYFENCE_TOO_LARGE
                                                : pyfence_channel_ready(channel, PYFENCE_SENDS);

    return status == PYFENCE_OK ? watch(channel, PYFENCE_SENDS, size, since, descriptor) : status;
}

void pyfence_channel_unwatch_room(pyfence_channel *channel)
{
    notifier *it;

    find(channel, PYFENCE_SENDS, false, &it);
    if (!it)
        return;
    pyfence_mutex_lock(&it->mutex);
    pyfence_turn_end(channel, it->since);
    it->since = 0;
    set_state(it, IDLE);
    pyfence_mutex_unlock(&it->mutex);
}

void pyfence_notifiers_end(pyfence_channel *channel)
{
    for (int i = 0; i < 2; i++) {
        end(channel->notifiers[i]);
        channel->notifiers[i] = NULL;
    }
}
