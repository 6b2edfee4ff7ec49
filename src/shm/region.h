/* A region is what one process knows of one shared file. All its handles on that file share it, so
 * the file is mapped once and costs two descriptors, however many handles there are. */
#ifndef PYFENCE_SHM_REGION_H
#define PYFENCE_SHM_REGION_H

#include "../wait/mutex.h"
#include "names.h"
#include "ownership.h"
#include "words.h"

enum { PYFENCE_HEADER_SIZE = 4096 };

/* The start of the file. */
typedef struct {
    char magic[4];
    uint32_t version;
    uint64_t size; /* of what follows the header and is always mapped */
    uint32_t kind, length;
    char name[PYFENCE_LONGEST_NAME + 1];
} pyfence_file_header;

/* A block that this process uses, or has lately. */
typedef struct pyfence_mapping {
    pyfence_block *block;
    unsigned char *data; /* NULL until it is mapped */
    uint64_t number, size;
    uint64_t references, holds;
    uint64_t views;                        /* the holds that a forked child will have too */
    struct pyfence_mapping *older, *newer; /* among those without references */
} pyfence_mapping;

typedef struct {
    pyfence_mutex mutex; /* also guards this member's bits and grant */
    PYFENCE_ALIGNED uint64_t tables[PYFENCE_TABLES];
    pyfence_mapping **by_number;
    uint64_t length;
    pyfence_mapping *oldest, *newest;
    uint64_t idle, idle_bytes;
} pyfence_mappings;

typedef struct pyfence_region {
    unsigned char *base;
    pyfence_ownership *ownership;    /* NULL unless it is a channel */
    PYFENCE_ALIGNED uint64_t member; /* this process's id there, or 0 */
    pyfence_member *slot;

    /* If the layer above sets it, it is called at exit and at the last close, under the mutex. */
    void (*on_leaving)(struct pyfence_region *region);

    int file;        /* takes no locks, so it sees all of them, and can be mapped and passed on */
    int locks;       /* a description that no other process shares, or -1 */
    int child_locks; /* during a fork, the child's */
    uint64_t child_member; /* likewise, or 0 if it inherits no view */
    uint64_t proxy;        /* a member that holds the views of children who have none, or 0 */
    uint64_t held_since;   /* views made before so many forks hold nothing here */
    pyfence_file_status identity;
    pyfence_file_header header; /* checked, and never read from shared memory again */
    char *path;                 /* NULL if it has no file in the folder */

    pyfence_segment *handles;
    struct pyfence_region *next;
    pyfence_mappings mappings;
} pyfence_region;

/* A handle's part in a role: see roles.h. */
typedef struct {
    uint64_t *word; /* NULL if it has none */
    uint64_t number;
    bool exclusive;
    bool used;      /* by this process */
    bool keeps;     /* it is among the reasons for this process's lock on the role */
    bool shared;    /* another process may have a copy */
    bool handed_on; /* on purpose, to it or by it */
    bool inherited;
    int plan; /* for the next fork */
} pyfence_role;

struct pyfence_segment {
    pyfence_region *region;
    /* The layer above sets it. A fork, or anything else that needs a look, clears it. */
    PYFENCE_ALIGNED uint64_t ready;
    pyfence_segment *next;
    bool holds_name;
    int keeper; /* see pyfence_segment_export() */
    pyfence_role role;
};

/* The mutex guards the list, every handle's role and name, and the making of private descriptions.
 * It is held across fork(). */
extern struct pyfence_process {
    pyfence_mutex mutex;
    pyfence_region *regions;
    uint64_t forks; /* what was held before the latest is another process's */
    bool exiting;
} pyfence_process;

/* Locks a byte on the private description, which it opens if need be. Hold the mutex. */
int pyfence_region_lock(pyfence_region *region, uint64_t byte, int mode);

bool pyfence_region_holds_name(const pyfence_region *region);

/* PYFENCE_SYSTEM unless so much more memory is free. commit also takes it, so that touching the
 * range cannot raise SIGBUS; `unused` is as in pyfence_file_commit(). */
int pyfence_region_require(const pyfence_region *region, uint64_t size);
int pyfence_region_commit(const pyfence_region *region, uint64_t offset, uint64_t size,
                          bool unused);

/* The error for a call that the system has refused for lack of memory. */
int pyfence_region_no_room(const pyfence_region *region, uint64_t size);

static inline void pyfence_segment_close_keeper(pyfence_segment *segment)
{
    pyfence_file_close(segment->keeper);
    segment->keeper = -1;
}

static inline uint64_t pyfence_region_offset(const pyfence_region *region, const void *address)
{
    return (uint64_t)((const unsigned char *)address - region->base);
}

static inline uint64_t pyfence_round_up(uint64_t size, uint64_t unit)
{
    return (size + unit - 1) & ~(unit - 1);
}

#endif
