/* The calls of channel.h that wait: each makes steps until one is the last. */
#include "handle.h"

static pyfence_channel_wait wait_for(int64_t timeout_ns)
{
    pyfence_channel_wait wait = {0, 0, 0, 0};

    wait.timeout_ns = timeout_ns;
    return wait;
}

static int public_status(int status)
{
    return status == PYFENCE_DROPPED ? PYFENCE_STATE : status;
}

int pyfence_channel_send(pyfence_channel *channel, const void *data, uint64_t size,
                         int64_t timeout_ns)
{
    pyfence_channel_wait wait = wait_for(timeout_ns);
    int status = channel && (data || !size) ? PYFENCE_AGAIN : PYFENCE_INVALID;
    pyfence_span whole;

    whole.data = data, whole.size = size;
    while (status == PYFENCE_AGAIN)
        status = pyfence_channel_send_step(channel, &whole, 1, &wait);
    return public_status(status);
}

int pyfence_channel_reserve(pyfence_channel *channel, pyfence_channel_view *view, uint64_t size,
                            int64_t timeout_ns)
{
    pyfence_channel_wait wait = wait_for(timeout_ns);
    int status = channel && view ? PYFENCE_AGAIN : PYFENCE_INVALID;

    if (view)
        memset(view, 0, sizeof *view);
    while (status == PYFENCE_AGAIN)
        status = pyfence_channel_reserve_step(channel, view, size, &wait);
    return public_status(status);
}

int pyfence_channel_commit(pyfence_channel_view *view, uint64_t size, int64_t timeout_ns)
{
    pyfence_channel_wait wait = wait_for(timeout_ns);
    int status = view ? PYFENCE_AGAIN : PYFENCE_INVALID;

    while (status == PYFENCE_AGAIN)
        status = pyfence_channel_publish_step(view, size, &wait);
    if (status == PYFENCE_OK)
        pyfence_channel_release(view);
    return public_status(status);
}

static int await_message(pyfence_channel *channel, pyfence_channel_wait *wait)
{
    int status;

    while ((status = pyfence_channel_poll_step(channel, wait)) == PYFENCE_AGAIN)
        ;
    return status;
}

int pyfence_channel_poll(pyfence_channel *channel, int64_t timeout_ns)
{
    pyfence_channel_wait wait = wait_for(timeout_ns);

    return channel ? public_status(await_message(channel, &wait)) : PYFENCE_INVALID;
}

int pyfence_channel_recv(pyfence_channel *channel, void *buffer, uint64_t room, uint64_t *size,
                         int64_t timeout_ns)
{
    pyfence_channel_wait wait = wait_for(timeout_ns);
    int status;

    if (!channel || !size || (room && !buffer))
        return PYFENCE_INVALID;
    while ((status = pyfence_channel_try_recv(channel, buffer, room, size, NULL)) ==
               PYFENCE_TIMEOUT &&
           (status = await_message(channel, &wait)) == PYFENCE_OK)
        ;
    return public_status(status);
}

/* It looks after each step, since another thread may receive the message that ends the wait. */
int pyfence_channel_peek(pyfence_channel *channel, void *buffer, uint64_t room, uint64_t *size,
                         int64_t timeout_ns)
{
    pyfence_channel_wait wait = wait_for(timeout_ns);
    int status, polled = PYFENCE_OK;

    if (!channel || !size || (room && !buffer))
        return PYFENCE_INVALID;
    while ((status = pyfence_channel_try_peek(channel, buffer, room, size, NULL)) ==
           PYFENCE_TIMEOUT) {
        if (polled != PYFENCE_OK && polled != PYFENCE_AGAIN)
            return public_status(polled);
        polled = pyfence_channel_poll_step(channel, &wait);
    }
    if (polled == PYFENCE_AGAIN)
        pyfence_channel_abandon(channel, PYFENCE_RECEIVES, &wait);
    return public_status(status);
}

int pyfence_channel_borrow(pyfence_channel *channel, pyfence_channel_view *view, int64_t timeout_ns)
{
    pyfence_channel_wait wait = wait_for(timeout_ns);
    int status;

    if (!channel || !view)
        return PYFENCE_INVALID;
    memset(view, 0, sizeof *view);
    while ((status = pyfence_channel_try_borrow(channel, view)) == PYFENCE_TIMEOUT &&
           (status = await_message(channel, &wait)) == PYFENCE_OK)
        ;
    return public_status(status);
}
