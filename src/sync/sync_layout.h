/* What locks and their kin have in shared memory, as docs/lock-layouts.md gives it.
 *
 * A file is an array of cells. The first is its header, and each other is an object or a record.
 * Cells are handed out in order and never again, so the file's lifetime is all the counting that
 * they need. A named object has a file to itself; unnamed ones share an arena.
 */
#ifndef PYFENCE_SYNC_LAYOUT_H
#define PYFENCE_SYNC_LAYOUT_H

#include "../handoff/layout.h"
#include "../wait/crowd.h"

#define PYFENCE_SYNC_TAG PYFENCE_TAG('P', 'F', 'S', 'Y', 1)
#define PYFENCE_OBJECT_TAG(kind) PYFENCE_TAG('P', 'F', 'S', 'O', kind)

enum {
    PYFENCE_CELL = 128,
    PYFENCE_CELL_BITS = 16,
    PYFENCE_CELLS = 1 << PYFENCE_CELL_BITS,
    PYFENCE_OBJECT_CELLS = 4096 /* the rest is kept for records */
};

typedef struct {
    uint64_t tag;
    uint64_t features;  /* a bit for each later addition that a user must know; none so far */
    uint64_t serials;   /* how many members there have been */
    uint64_t cells;     /* how many have been handed out */
    uint64_t committed; /* so many bytes have memory */
} pyfence_sync_header;

/* Each kind's file says what `state` holds. */
typedef struct pyfence_sync_object {
    uint64_t tag;
    uint64_t state;
    uint64_t turn; /* see gate.h */
    union {
        struct {
            uint64_t thread, depth;
        } lock;
        struct {
            int64_t timeout_ns, opened_at;
        } barrier;
    } as;
    pyfence_crowd waiters;

    pyfence_crowd first; /* the waiter whose turn it is sleeps here instead */
    int64_t turn_at;
    int64_t check_at;   /* when to look for the dead next */
    uint64_t setting;   /* a lock's poison, a semaphore's bound, a barrier's parties */
    uint64_t records;   /* the cell of the newest, or 0 */
    uint64_t last_dead; /* the latest holder that died in a lock */
} pyfence_sync_object;

/* One thread's part in an object: see records.h. */
typedef struct {
    uint64_t owner; /* a member's id with flags, or 0 if it is free */
    uint64_t state;
    uint64_t next; /* a lower cell, or 0 */
    uint32_t event, spare;
} pyfence_sync_record;

#endif
