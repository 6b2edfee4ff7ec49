/* Sends and receives messages that can be told apart, and keeps account of them.
 *
 * Each call fails the run if it outlasts its timeout, or receives a message that is torn, repeated,
 * out of order, or whose sender was told that it had not been sent.
 */
#ifndef TRAFFIC_H
#define TRAFFIC_H

#include "channel.h"
#include "faults.h"

/* SHORT is always inline and LONG never. A queue's chunk holds three of BULKY, and HUGE needs a
 * larger block than LONG. */
enum { SHORT = 40, BULKY = 16384, LONG = 20000, HUGE = 70000 };

/* A lost wake-up is made good within a second, and a death noticed within this. */
#define BACKSTOP (1100 * MS)
#define NOTICE (200 * MS)

/* Long enough for the dead to be cleared up after, and for free memory to be given back. */
#define LONG_IDLE (1400 * MS)

/* Lets calls outlast their timeouts by so much in all, once the victim has been stopped or killed.
 */
void allow_lateness(int64_t ns);

/* These return the library's status. */
int put(pyfence_channel *channel, uint64_t size, int64_t timeout_ns);
int put_in_place(pyfence_channel *channel, uint64_t size, int64_t timeout_ns);
int get(pyfence_channel *channel, int64_t timeout_ns);
int get_in_place(pyfence_channel *channel, int64_t timeout_ns);

/* get_in_place() without the release. */
int get_view(pyfence_channel *channel, pyfence_channel_view *view, int64_t timeout_ns);

/* Receives until none comes in time. Returns the status that ended it. */
int drain(pyfence_channel *channel, int64_t timeout_ns);

uint64_t backlog_of(pyfence_channel *channel);

/* Each message whose send succeeded has come to this handle or its copies, but for one for each
 * process that was killed while it received there. */
void require_none_lost(const pyfence_channel *channel);

/* After LONG_IDLE, no block is held, no room is promised, and only so many have memory. */
void require_blocks_reclaimed(pyfence_channel *channel, uint64_t kept);

/* Fails unless the process ends in this time. */
void require_end(int process, int64_t ns);

#endif
