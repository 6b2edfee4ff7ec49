/* A step is what the interpreter does between two events, such as one subscript or one call to
 * struct.pack_into. Trapping makes its instructions microseconds apart where they were nanoseconds,
 * so it reads each word once, and keeps its stores to its end. Callers take turns. */
#ifndef PYFENCE_REORDER_STEP_H
#define PYFENCE_REORDER_STEP_H

#include "mappings.h"

/* Whether step_end() has anything to do. */
extern bool step_begun;

/* Counts a fault. Returns false once the step is too large to follow. */
bool step_has_room(void);

/* Each takes up to 64 bytes within the mapping. */
void step_load(const mapping *in, uintptr_t address, void *out, size_t size, bool newest, site at);
void step_store(const mapping *in, uintptr_t address, const void *bytes, size_t size, site at);

/* Makes the stores so far. */
void step_commit(void);
void step_end(void);

#endif
