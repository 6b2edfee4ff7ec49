/* The kinds of channel. */
#ifndef PYFENCE_CHANNEL_KINDS_H
#define PYFENCE_CHANNEL_KINDS_H

#include "handle.h"

extern const pyfence_channel_kind pyfence_pipe_kind, pyfence_queue_kind, pyfence_broadcast_kind,
    pyfence_latest_kind;

/* Each checks and completes the settings. */
int pyfence_pipe_make(pyfence_channel **channel, pyfence_name name,
                      pyfence_channel_settings settings);
int pyfence_queue_make(pyfence_channel **channel, pyfence_name name,
                       pyfence_channel_settings settings);
int pyfence_broadcast_make(pyfence_channel **channel, pyfence_name name,
                           pyfence_channel_settings settings);
int pyfence_latest_make(pyfence_channel **channel, pyfence_name name,
                        pyfence_channel_settings settings);

#endif
