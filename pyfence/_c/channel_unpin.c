#include "channel_unpin.h"

#include "channel.h"

void pyfence_channel_unpin(void *view)
{
    pyfence_channel_release(view);
}
