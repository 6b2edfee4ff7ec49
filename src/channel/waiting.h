/* Waiting for a message or for room, and taking turns at the room.
 *
 * A sender that finds room takes it, though others wait: waking them in order would cost a context
 * switch for each message. But one that has waited for some milliseconds claims the turn, the
 * oldest first, and until it has sent no other may. The claim lapses unless it is renewed, so a
 * sender that is stopped or killed only loses its turn.
 */
#ifndef PYFENCE_CHANNEL_WAITING_H
#define PYFENCE_CHANNEL_WAITING_H

#include "handle.h"

bool pyfence_turn_allows(pyfence_channel *channel, int64_t since);
void pyfence_turn_end(pyfence_channel *channel, int64_t since);

/* What a sender that began to wait at `since`, or has not waited, must pass before it tries. */
PYFENCE_HOT int pyfence_channel_may_send(pyfence_channel *channel, int64_t since)
{
    int status = pyfence_channel_ready(channel, PYFENCE_SENDS);

    if (status != PYFENCE_OK || (status = pyfence_channel_check_if_due(channel)) != PYFENCE_OK)
        return status;
    return !pyfence_time(&channel->out->turn) || pyfence_turn_allows(channel, since)
               ? PYFENCE_OK
               : PYFENCE_TIMEOUT;
}

/* PYFENCE_TIMEOUT while it is worth waiting, without doing so. */
int pyfence_channel_has_message(pyfence_channel *channel);
int pyfence_channel_has_room(pyfence_channel *channel, uint64_t size, int64_t since);

/* After a try that failed: waits through one sleep at most. PYFENCE_OK if a try is worth making. */
int pyfence_channel_await(pyfence_channel *channel, uint64_t use, uint64_t size,
                          pyfence_channel_wait *wait);

/* The status of a step whose try or wait gave this one. It ends the wait, unless that is
 * PYFENCE_AGAIN.
 */
int pyfence_channel_conclude(pyfence_channel *channel, uint64_t use, int status,
                             pyfence_channel_wait *wait);

/* Stops being a sleeper, but keeps a turn. The caller will take so many messages. */
void pyfence_channel_stop_sleeping(pyfence_channel *channel, uint64_t use, uint64_t takes,
                                   pyfence_channel_wait *wait);

#endif
