/* Keeps a descriptor readable exactly while a lane holds a message, with no system call for a
 * message that finds it readable already.
 *
 * The bell is a shared word. Armed, it holds the cursor at which the receiver found the lane empty.
 *
 *   sender                          receiver, finding the lane empty
 *   publish                         count the bytes in the socket
 *   seq_cst fence                   arm the bell
 *   if armed before this message:   seq_cst fence
 *       RINGING, a byte, RUNG       if the lane is still empty, take the bytes counted
 *
 * Either the sender sees the bell armed, or the receiver sees the message and leaves the old byte.
 * The cursor keeps a slow sender from ringing for a message that has been received already.
 */
#ifndef PYFENCE_CHANNEL_DOORBELL_H
#define PYFENCE_CHANNEL_DOORBELL_H

#include "../atomics.h"
#include "../os/clock.h"
#include "../os/socket.h"
#include "../wait/spin.h"

#define PYFENCE_BELL_RINGING (UINT64_MAX - 1)
#define PYFENCE_BELL_RUNG UINT64_MAX

/* How long a receiver waits for a byte that a sender is about to write. */
enum { PYFENCE_BELL_PATIENCE_NS = 20000000 };

/* For one sender at a time, after publishing up to `written` and the fence in
 * pyfence_lane_append(). */
static inline void pyfence_doorbell_ring(uint64_t *bell, int socket, uint64_t written)
{
    uint64_t seen = pyfence_atomic_u64_load(bell, PYFENCE_RELAXED);

    while (seen < written)
        if (pyfence_atomic_u64_compare_exchange(bell, &seen, PYFENCE_BELL_RINGING,
                                                PYFENCE_RELAXED)) {
            seen = PYFENCE_BELL_RINGING;
            pyfence_socket_ring(socket);
            pyfence_atomic_u64_compare_exchange(bell, &seen, PYFENCE_BELL_RUNG, PYFENCE_RELAXED);
            return;
        }
}

/* Is the lane empty, and if so at which cursor? */
typedef bool (*pyfence_doorbell_look)(void *context, uint64_t *cursor);

/* For one receiver at a time, after each message that it takes. */
static inline void pyfence_doorbell_settle(uint64_t *bell, int socket, pyfence_doorbell_look empty,
                                           void *context)
{
    pyfence_timer timer = pyfence_timer_of(PYFENCE_BELL_PATIENCE_NS);
    uint64_t cursor;

    while (empty(context, &cursor)) {
        uint64_t seen = pyfence_atomic_u64_load(bell, PYFENCE_RELAXED);
        unsigned pending;

        if (seen == PYFENCE_BELL_RINGING && pyfence_timer_running(&timer)) {
            pyfence_os_yield();
            continue;
        }
        pending = pyfence_socket_pending(socket);
        if (!pyfence_atomic_u64_compare_exchange(bell, &seen, cursor, PYFENCE_RELAXED))
            continue;
        /* Orders the arming before the last look. Pairs with the fence in pyfence_lane_append(). */
        PYFENCE_SEQ_CST_FENCE();
        if (pending && empty(context, &cursor))
            pyfence_socket_take(socket, pending);
        return;
    }
}

#endif
