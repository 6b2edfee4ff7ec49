/* Views of single messages. A long message's view is its block, and a short one's a private copy.
 */
#ifndef PYFENCE_CHANNEL_VIEWS_H
#define PYFENCE_CHANNEL_VIEWS_H

#include "handle.h"

/* In `granted_`, beside the grant: the view is a reservation that has not been sent. */
#define PYFENCE_VIEW_OPEN ((uint64_t)1 << 63)

/* The view owns `block`, or else `copy`. */
void pyfence_view_begin(pyfence_channel_view *view, pyfence_channel *channel,
                        pyfence_mapping *block, void *copy, uint64_t size);

#endif
