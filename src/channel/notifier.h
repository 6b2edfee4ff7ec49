/* A descriptor for an event loop, where the other side has none to ring. A thread of the handle's
 * own waits as any caller would, and then writes a byte to a local socket. */
#ifndef PYFENCE_CHANNEL_NOTIFIER_H
#define PYFENCE_CHANNEL_NOTIFIER_H

#include "handle.h"

/* A kind's `watch`. */
int pyfence_notifier_watch_messages(pyfence_channel *channel, int *descriptor);

/* Once the handle has been interrupted. */
void pyfence_notifiers_end(pyfence_channel *channel);

#endif
