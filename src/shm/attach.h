/* Opening what another has made. attach.c also has find, inspect and import of segment_calls.h. */
#ifndef PYFENCE_SHM_ATTACH_H
#define PYFENCE_SHM_ATTACH_H

#include "segment_calls.h"

/* Takes a segment over, or closes it. PYFENCE_NOT_FOUND means to look for the name again. So does
 * PYFENCE_AGAIN, which becomes PYFENCE_REFUSED once the time is over. */
typedef int (*pyfence_accept)(void *context, pyfence_segment *segment);

/* Waits for an object of this kind that `accept` takes. */
int pyfence_attach(const char *name, uint64_t kind, int64_t timeout_ns, pyfence_accept accept,
                   void *context);

pyfence_name pyfence_name_of(const char *text);

#endif
