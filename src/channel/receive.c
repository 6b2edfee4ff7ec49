/* Receiving. A long message is taken first and read afterwards, so only one receiver copies it. */
#include <stdlib.h>

#include "../shm/error.h"
#include "views.h"
#include "waiting.h"

PYFENCE_HOT void keep_descriptor_in_step(pyfence_channel *channel)
{
    int descriptor;

    if (PYFENCE_RARELY(pyfence_word(channel->level)))
        channel->kind->watch(channel, &descriptor);
}

PYFENCE_COLD void deliver(pyfence_channel *channel, const pyfence_incoming *message,
                          pyfence_channel_view *view)
{
    if (view) {
        pyfence_view_begin(view, channel, message->block, NULL, message->size);
    } else {
        pyfence_copy(message->buffer, message->block->data, message->size);
        pyfence_heap_release(&channel->heap, message->block);
    }
    pyfence_heap_sweep_if_due(&channel->heap); /* a receiver with a backlog never waits */
}

PYFENCE_HOT int fetch(pyfence_channel *channel, bool peeks, void *buffer, uint64_t room,
                      uint64_t *size, pyfence_channel_view *view)
{
    pyfence_incoming message = {NULL, 0, false, 0, NULL};
    int status = pyfence_channel_ready(channel, PYFENCE_RECEIVES);

    message.buffer = buffer, message.room = room, message.any_block = view != NULL;
    if (view)
        view->data = NULL;
    if (status == PYFENCE_OK)
        status = (peeks ? channel->kind->peek : channel->kind->take)(channel, &message);
    *size = message.size;
    if (status != PYFENCE_OK)
        return status;
    if (!peeks) {
        pyfence_word_set(&channel->streak, pyfence_word(&channel->streak) + 1);
        keep_descriptor_in_step(channel);
    }
    if (message.block)
        deliver(channel, &message, view);
    return PYFENCE_OK;
}

int pyfence_channel_try_recv(pyfence_channel *channel, void *buffer, uint64_t room, uint64_t *size,
                             pyfence_channel_view *view)
{
    return fetch(channel, false, buffer, room, size, view);
}

int pyfence_channel_try_peek(pyfence_channel *channel, void *buffer, uint64_t room, uint64_t *size,
                             pyfence_channel_view *view)
{
    return channel->kind->peek ? fetch(channel, true, buffer, room, size, view) : PYFENCE_STATE;
}

int pyfence_channel_try_borrow(pyfence_channel *channel, pyfence_channel_view *view)
{
    enum { FIRST_ROOM = 256 };
    uint64_t size = FIRST_ROOM;
    int status;

    do {
        void *copy = malloc((size_t)size);

        if (!copy)
            return pyfence_fail_to_allocate();
        status = pyfence_channel_try_recv(channel, copy, size, &size, view);
        if (status == PYFENCE_OK && !view->data)
            pyfence_view_begin(view, channel, NULL, copy, size);
        else
            free(copy);
    } while (status == PYFENCE_TOO_SMALL);
    return status;
}

bool pyfence_channel_expect_answer(pyfence_channel *channel)
{
    if (channel->kind->wakes_one || pyfence_word(&channel->streak) > 1)
        return false;
    pyfence_word_set(&channel->streak, 0);
    return true;
}

int pyfence_channel_poll_step(pyfence_channel *channel, pyfence_channel_wait *wait)
{
    int status = pyfence_channel_has_message(channel);

    if (status == PYFENCE_TIMEOUT) {
        if (wait->slept == 0)
            keep_descriptor_in_step(channel);
        status = pyfence_channel_await(channel, PYFENCE_RECEIVES, 0, wait);
    }
    return pyfence_channel_conclude(channel, PYFENCE_RECEIVES, status, wait);
}

int pyfence_channel_watch_messages(pyfence_channel *channel, int *descriptor)
{
    int status = pyfence_channel_ready(channel, PYFENCE_RECEIVES);

    return status == PYFENCE_OK ? channel->kind->watch(channel, descriptor) : status;
}

int pyfence_channel_fileno(pyfence_channel *channel, int *descriptor)
{
    int status;

    if (!channel || !descriptor)
        return PYFENCE_INVALID;
    if ((status = pyfence_channel_ready(channel, PYFENCE_RECEIVES)) == PYFENCE_DROPPED)
        return PYFENCE_STATE;
    /* An end that only sends has a descriptor too, which shows when the other is gone. */
    *descriptor = channel->doorbell[0];
    if (status == PYFENCE_STATE && *descriptor >= 0)
        return pyfence_channel_prepare(channel);
    if (status != PYFENCE_OK ||
        (pyfence_atomic_u64_exchange(channel->level, 1, PYFENCE_RELAXED) && *descriptor >= 0))
        return status;
    return channel->kind->watch(channel, descriptor);
}
