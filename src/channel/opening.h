/* Making, opening and closing a channel of a given kind. */
#ifndef PYFENCE_CHANNEL_OPENING_H
#define PYFENCE_CHANNEL_OPENING_H

#include "handle.h"

/* A handle that is bound to role 0, without having it. It owns `segment` if it succeeds. */
int pyfence_channel_open(pyfence_channel **channel, const pyfence_channel_kind *kind,
                         pyfence_segment *segment);

int pyfence_channel_make(pyfence_channel **channel, const pyfence_channel_kind *kind,
                         pyfence_name name, const pyfence_channel_settings *settings);

/* These own `segment`, but for PYFENCE_WRONG_VERSION. `begin` gives the new handle its role. */
int pyfence_channel_open_and(pyfence_channel **channel, const pyfence_channel_kind *kind,
                             pyfence_segment *segment, int (*begin)(pyfence_channel *));

/* The first begins with the kind's join. */
int pyfence_channel_attach(pyfence_channel **channel, const pyfence_channel_kind *kind,
                           const char *name, int64_t timeout_ns);
int pyfence_channel_attach_and(pyfence_channel **channel, const pyfence_channel_kind *kind,
                               const char *name, int64_t timeout_ns,
                               int (*begin)(pyfence_channel *));

/* Binds the handle to a role, and takes it: one that is vacant, or that of an imported handle. */
int pyfence_channel_claim(pyfence_channel *channel, uint64_t role, uint64_t uses);
int pyfence_channel_adopt(pyfence_channel *channel, uint64_t role, uint64_t uses);

#endif
