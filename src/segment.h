/* Shared memory that lives as long as any process holds it: Python's pyfence.Segment.
 *
 * A name has 1 to 255 bytes of UTF-8, and only the user who created it can attach. Any threads may
 * make any of these calls at once, but close must be a handle's last. A forked child has a copy of
 * each handle, and exit() lets go of them all.
 *
 * Linux and macOS only: elsewhere create and attach give PYFENCE_SYSTEM with ENOSYS.
 */
#ifndef PYFENCE_SEGMENT_H
#define PYFENCE_SEGMENT_H

#include <stdint.h>

#include "status.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct pyfence_segment pyfence_segment;

/* Makes `size` zeroed bytes and reserves their memory. A NULL name is replaced by an invented one.
 * PYFENCE_EXISTS if a running process holds the name. */
int pyfence_segment_create(pyfence_segment **segment, const char *name, uint64_t size);

/* PYFENCE_NOT_FOUND once the time is over, and PYFENCE_FOREIGN if the name is not a segment's. */
int pyfence_segment_attach(pyfence_segment **segment, const char *name, int64_t timeout_ns);

/* The memory is aligned to 4096 bytes. Both pointers are valid until close. */
void *pyfence_segment_data(const pyfence_segment *segment);
const char *pyfence_segment_name(const pyfence_segment *segment);
uint64_t pyfence_segment_size(const pyfence_segment *segment);

/* The last holder to close frees the name. NULL is allowed. */
void pyfence_segment_close(pyfence_segment *segment);

/* After PYFENCE_SYSTEM, PYFENCE_EXISTS, PYFENCE_NOT_FOUND or PYFENCE_REFUSED from a segment or a
 * channel: the cause and the remedy, until this thread's next such call. errno is set too. */
const char *pyfence_last_error(void);

#ifdef __cplusplus
}
#endif

#endif
