/* Channels between processes: the objects of Python's Pipe, Connection, Queue, Broadcast and
 * Latest.
 *
 *   kind         senders      receivers
 *   connection   each end     the other end
 *   queue        any number   any number; each message goes to one
 *   broadcast    the writer   a fixed number; each gets every message
 *   latest       the writer   any number; each gets the newest, and the writer never waits
 *
 * A message is bytes, of any length up to 2^39. A process may be killed at any instruction: no
 * part of a message arrives without the rest, and nobody waits for the dead. Once the other side of
 * a connection, broadcast or latest is gone, and all that it sent has been received, calls give
 * PYFENCE_SHUTDOWN if it closed or exited and PYFENCE_PEER_DIED if not, even with PYFENCE_FOREVER.
 *
 * Any threads may make any calls on a handle at once, except close, which must be the last: to end
 * the calls of other threads, interrupt first. None may be made from a signal handler. A forked
 * child has a copy of each handle. Names and errors are as in segment.h.
 */
#ifndef PYFENCE_CHANNEL_H
#define PYFENCE_CHANNEL_H

#include <stdbool.h>
#include <stdint.h>

#include "segment.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct pyfence_channel pyfence_channel;

/* A message's bytes, for reading or writing in place. They stay valid until release, even after
 * close, and keep no other message from passing. */
typedef struct pyfence_channel_view {
    void *data;
    uint64_t size;
    pyfence_channel *channel_;
    void *block_;
    uint64_t forks_, granted_;
} pyfence_channel_view;

/* `capacity` is how many bytes may be unread before a sender waits: up to 2^31, and 0 for 256 KiB.
 * A message may be larger. create takes over a name whose creator or writer was killed.
 *
 * pipe_create makes both ends, for threads or forked children; if not `duplex`, the first only
 * receives. attach gives PYFENCE_REFUSED if the other end, or every reader, has come already; if
 * that end was killed, it first waits for the name to be created again. */
int pyfence_pipe_create(pyfence_channel **first, pyfence_channel **second, bool duplex,
                        uint64_t capacity);
int pyfence_connection_create(pyfence_channel **end, const char *name, uint64_t capacity);
int pyfence_connection_attach(pyfence_channel **end, const char *name, int64_t timeout_ns);
int pyfence_broadcast_create(pyfence_channel **writer, const char *name, uint64_t readers,
                             uint64_t capacity);
int pyfence_broadcast_attach(pyfence_channel **reader, const char *name, int64_t timeout_ns);

/* A send waits while `maxsize` messages or `capacity` bytes are in the queue. 0 is no bound. */
int pyfence_queue_create(pyfence_channel **queue, const char *name, uint64_t maxsize,
                         uint64_t capacity);
int pyfence_queue_attach(pyfence_channel **queue, const char *name, int64_t timeout_ns);

/* The newest `keep` messages are kept, from 1 to 65536, and a reader starts at the oldest of them.
 * create takes over a name whose writer is gone. attach with a timeout waits for a live writer, and
 * with 0 also takes what one has left. missed counts the messages that a reader has skipped. */
int pyfence_latest_create(pyfence_channel **writer, const char *name, uint64_t keep);
int pyfence_latest_attach(pyfence_channel **reader, const char *name, int64_t timeout_ns);
uint64_t pyfence_latest_missed(pyfence_channel *reader);

const char *pyfence_channel_name(const pyfence_channel *channel);

/* PYFENCE_STATE is a handle that cannot do this: it is the wrong end, or has been interrupted. */
int pyfence_channel_send(pyfence_channel *channel, const void *data, uint64_t size,
                         int64_t timeout_ns);

/* PYFENCE_TOO_SMALL leaves the message, and sets `size`. */
int pyfence_channel_recv(pyfence_channel *channel, void *buffer, uint64_t room, uint64_t *size,
                         int64_t timeout_ns);

/* Like recv, for the newest message of a latest, received or not, which stays. It waits only for
 * the first, and still answers after the writer has gone. PYFENCE_STATE on another kind. */
int pyfence_channel_peek(pyfence_channel *channel, void *buffer, uint64_t room, uint64_t *size,
                         int64_t timeout_ns);

/* Waits for a message without taking it. */
int pyfence_channel_poll(pyfence_channel *channel, int64_t timeout_ns);

/* reserve waits for room and gives a view to fill. commit sends its first `size` bytes and, if it
 * succeeds, releases it; it waits only if another sender has used the room meanwhile. To send
 * nothing, release the view. */
int pyfence_channel_reserve(pyfence_channel *channel, pyfence_channel_view *view, uint64_t size,
                            int64_t timeout_ns);
int pyfence_channel_commit(pyfence_channel_view *view, uint64_t size, int64_t timeout_ns);

/* Takes the next message as a view, which must only be read. */
int pyfence_channel_borrow(pyfence_channel *channel, pyfence_channel_view *view,
                           int64_t timeout_ns);

/* Does nothing to a view that is zeroed or has been released. */
void pyfence_channel_release(pyfence_channel_view *view);

/* A descriptor for poll() and its kin, readable while recv would not wait. Only wait on it. */
int pyfence_channel_fileno(pyfence_channel *channel, int *descriptor);

/* Ends this handle's calls in all threads, now and later, with PYFENCE_STATE. */
void pyfence_channel_interrupt(pyfence_channel *channel);

/* NULL is allowed. */
void pyfence_channel_close(pyfence_channel *channel);

#ifdef __cplusplus
}
#endif

#endif
