/* The part of a segment that says who uses it and who owns what, as docs/channel-layouts.md gives
 * it. members.h and heap.h have the rules. */
#ifndef PYFENCE_SHM_OWNERSHIP_H
#define PYFENCE_SHM_OWNERSHIP_H

#include <stdint.h>

enum {
    PYFENCE_MEMBER_WORDS = 56,
    PYFENCE_MOST_MEMBERS = 64 * PYFENCE_MEMBER_WORDS,
    PYFENCE_SLOT_BITS = 12, /* the low bits of a member's id; the rest is a serial number */
    PYFENCE_PAGE = 4096,
    PYFENCE_GRAIN = 65536,     /* of offsets in the file: a multiple of every page size */
    PYFENCE_SIZE_CLASSES = 24, /* a block has PYFENCE_GRAIN << class bytes */
    PYFENCE_TABLES = 17,       /* table t has PYFENCE_FIRST_TABLE << t blocks */
    PYFENCE_FIRST_TABLE = 128,
    PYFENCE_BLOCK_BITS = 24
};

/* One process. Its sending and its receiving threads write different cache lines. */
typedef struct {
    uint64_t id;         /* 0 for a free slot */
    uint64_t grant;      /* room that it has been promised and has yet to fill */
    uint64_t sending[2]; /* hazard pointers: the number of a block plus 1, or 0 */
    uint64_t gap1[4];
    uint64_t receiving; /* likewise */
    uint64_t gap2[7];
} pyfence_member;

enum {
    PYFENCE_BLOCK_UNMADE = 0,
    PYFENCE_BLOCK_WARM = 1,   /* free, with its memory */
    PYFENCE_BLOCK_COLD = 2,   /* free, without */
    PYFENCE_BLOCK_HELD = 3,   /* in use for as long as it has holders */
    PYFENCE_BLOCK_QUEUED = 4, /* and also until the receivers have passed `until` */
    PYFENCE_BLOCK_STATES = 8
};

typedef struct {
    uint64_t state; /* one of the above, plus 8 for each change so far */
    uint64_t until;
    uint64_t offset, size_class; /* for good */
    uint64_t committed;          /* so many bytes at its start have memory */
    int64_t freed_at;
    uint64_t guarded; /* 1 if a hazard pointer may name it */
    uint64_t spare;
    uint64_t holders[PYFENCE_MEMBER_WORDS]; /* a bit for each member */
} pyfence_block;

/* Hints for finding a free block. A sweep corrects them. */
typedef struct {
    uint64_t first;
    int64_t count;
} pyfence_free_blocks;

typedef struct {
    uint64_t slots;   /* how many have been used */
    uint64_t serials; /* how many have been given out */
    uint64_t gap1[6];
    uint64_t granting[PYFENCE_MEMBER_WORDS]; /* a bit for each member with a grant */

    uint64_t file_end; /* where the next block or table goes */
    uint64_t blocks;
    int64_t sweep_at;
    uint64_t tables[PYFENCE_TABLES]; /* their offsets in the file */
    uint64_t gap2[12];
    pyfence_free_blocks warm[PYFENCE_SIZE_CLASSES], cold[PYFENCE_SIZE_CLASSES];

    pyfence_member members[PYFENCE_MOST_MEMBERS];
} pyfence_ownership;

#endif
