/* What fork and exit do to the handles of a process. */
#ifndef PYFENCE_SHM_LIFETIME_H
#define PYFENCE_SHM_LIFETIME_H

#include "region.h"

/* Call before a first region is made. PYFENCE_SYSTEM on a system without segments. */
int pyfence_process_watch(void);

/* pyfence_segment_release_name(), for one who holds the process's mutex. */
void pyfence_segment_drop_name(pyfence_segment *segment);

#endif
