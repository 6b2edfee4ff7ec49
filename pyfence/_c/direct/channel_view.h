/* A memoryview of a message. */
#ifndef PYFENCE_CHANNEL_VIEW_H
#define PYFENCE_CHANNEL_VIEW_H

#include "channel_steps.h"

bool set_up_channel_views(void);

/* Takes the view over, even if it fails, and releases it when nothing can reach its bytes any more.
 * If `moved` is given, the memory is writable and that says where the view now is. */
PyObject *memory_of(pyfence_channel_view *view, pyfence_channel_view **moved);

#endif
