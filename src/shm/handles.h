/* Handles on regions. handles.c also has most of segment.h and segment_calls.h. */
#ifndef PYFENCE_SHM_HANDLES_H
#define PYFENCE_SHM_HANDLES_H

#include "region.h"

#define PYFENCE_FILE_MAGIC "PFSF"
enum { PYFENCE_FILE_VERSION = 1 };

/* A handle on the region of `file`, which it owns from now on. A new region is not mapped yet. */
int pyfence_handle_open(pyfence_segment **segment, int file, const pyfence_file_header *header,
                        const char *path);
int pyfence_handle_map(pyfence_segment *segment);

/* PYFENCE_NOT_FOUND if the file is being removed, or has been. */
int pyfence_handle_hold_name(pyfence_segment *segment);

/* For an imported handle: holds the name, and closes the keeper unless it may keep a role. */
void pyfence_handle_take_keeper(pyfence_segment *segment, int keeper);

#endif
