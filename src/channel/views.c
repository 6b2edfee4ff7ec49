#include "views.h"

#include <stdlib.h>

void pyfence_view_begin(pyfence_channel_view *view, pyfence_channel *channel,
                        pyfence_mapping *block, void *copy, uint64_t size)
{
    pyfence_atomic_u64_fetch_add(&channel->references, 1, PYFENCE_RELAXED);
    if (block)
        pyfence_mapping_count_view(channel->heap.region, block, true);
    view->data = block ? block->data : copy;
    view->size = size;
    view->channel_ = channel;
    view->block_ = block;
    view->forks_ = pyfence_process.forks;
    view->granted_ = 0;
}

void pyfence_channel_release(pyfence_channel_view *view)
{
    pyfence_channel *channel = view ? view->channel_ : NULL;
    pyfence_region *region;

    if (!channel)
        return;
    region = channel->heap.region;
    if (view->forks_ == pyfence_process.forks)
        pyfence_channel_retract(channel, view->granted_ & ~PYFENCE_VIEW_OPEN);
    if (!view->block_) {
        free(view->data);
    } else if (view->forks_ < region->held_since) {
        pyfence_mapping_put(region, view->block_, false);
    } else {
        pyfence_mapping_count_view(region, view->block_, false);
        pyfence_heap_release(&channel->heap, view->block_);
    }
    memset(view, 0, sizeof *view);
    pyfence_channel_unreference(channel);
}
