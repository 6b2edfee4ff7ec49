/* The shared mappings of this process. While one is closed its pages are inaccessible, so every
 * access faults, and the real memory is reached through a second mapping. Callers take turns. */
#ifndef PYFENCE_REORDER_MAPPINGS_H
#define PYFENCE_REORDER_MAPPINGS_H

#include <stddef.h>

#include "weak.h"

typedef struct {
    uintptr_t start;
    size_t size;
    uint64_t file, offset; /* the same in every process */
    bool writable;
    uint32_t notice; /* the text that says that it was left alone */

    unsigned char *alias;
    size_t users;
    bool left_alone;
    size_t open_from, open_to; /* the part that is open */
    uint64_t opened;           /* since when */
} mapping;

extern size_t mappings_count;

/* Takes the fields up to `notice`. Returns false if the mapping cannot be followed. */
bool mappings_add(const mapping *new);
void mappings_remove(uintptr_t start);
mapping *mappings_find(uintptr_t address);
place mapping_place(const mapping *it, uintptr_t word);

/* All are open from an `open` to its `close`. The pairs may overlap. */
void mappings_open(void);
void mappings_close(void);
void mappings_set_opens(size_t count);

/* Opens the pages around an address, more of them each time, until mappings_end_step(). */
void mapping_open_for_step(mapping *it, uintptr_t address);
void mappings_end_step(void);

/* Opens it for good. */
void mapping_leave_alone(mapping *it);

/* Whether shared memory can be accessed without a fault: for now, or also for good. */
bool mappings_open_for_now(void);
bool mappings_any_open(void);

#endif
