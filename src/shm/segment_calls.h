/* What the bindings and the layers above need of segments, beyond segment.h. A channel is a segment
 * of another kind. Names come with their length here, since Python's may hold a NUL.
 *
 * Nothing here waits. Errors are as in segment.h; PYFENCE_WRONG_VERSION and PYFENCE_CORRUPT are a
 * file whose header cannot be read.
 */
#ifndef PYFENCE_SHM_SEGMENT_CALLS_H
#define PYFENCE_SHM_SEGMENT_CALLS_H

#include <stdbool.h>

#include "../segment.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    PYFENCE_KIND_SEGMENT = 0,
    PYFENCE_KIND_PIPE = 1,
    PYFENCE_KIND_QUEUE = 2,
    PYFENCE_KIND_BROADCAST = 3,
    PYFENCE_KIND_LATEST = 4,
    PYFENCE_KIND_LOCK = 5,
    PYFENCE_KIND_RLOCK = 6,
    PYFENCE_KIND_SEMAPHORE = 7,
    PYFENCE_KIND_BOUNDED_SEMAPHORE = 8,
    PYFENCE_KIND_EVENT = 9,
    PYFENCE_KIND_CONDITION = 10,
    PYFENCE_KIND_BARRIER = 11,
    PYFENCE_KIND_ARENA = 12, /* of unnamed locks and their kin */
    PYFENCE_KINDS = 13
};

/* A status beyond status.h: not yet, so ask again. */
enum { PYFENCE_AGAIN = 32 };

/* What the next forked child gets of a role that has been used. By default it keeps the role open,
 * but the parent's close still ends it. */
enum {
    PYFENCE_PLAN_NONE,
    PYFENCE_PLAN_WITHHOLD, /* it does not keep the role open */
    PYFENCE_PLAN_OFFER, /* it may go on after the parent's close, unless it first uses another role
                         */
    PYFENCE_PLAN_GIVE   /* it may in any case */
};

enum { PYFENCE_LONGEST_NAME = 255, PYFENCE_LONGEST_PATH = 4096 };

typedef struct {
    const char *text; /* NULL to invent one */
    uint64_t length;
} pyfence_name;

typedef struct {
    pyfence_name name;
    uint64_t kind;
    const char *path; /* NULL if it has no file in the folder */
    uint64_t device, inode;
    int file; /* borrowed; never lock it */
} pyfence_segment_info;

/* PYFENCE_INVALID for a name that is empty, too long or reserved. */
int pyfence_segment_make(pyfence_segment **segment, pyfence_name name, uint64_t size);

/* Likewise, and it begins with these bytes before anybody can find it. */
int pyfence_segment_make_with(pyfence_segment **segment, pyfence_name name, uint64_t size,
                              const void *bytes, uint64_t length);

/* Opens an object of any kind, or gives PYFENCE_NOT_FOUND. After the last try, ask why_missing for
 * the error: PYFENCE_NOT_FOUND, or PYFENCE_SYSTEM if another user has the name. */
int pyfence_segment_find(pyfence_segment **segment, pyfence_name name);
int pyfence_segment_why_missing(pyfence_name name);

/* Opens a file for a look at it, without holding its name. `held` says whether anybody does. */
int pyfence_segment_inspect(pyfence_segment **segment, const char *path, bool *held);

/* The pointers last as long as the handle. All handles on one file share one mapping. */
void pyfence_segment_describe(const pyfence_segment *segment, pyfence_segment_info *info);

/* Another handle, which holds the name by itself. */
int pyfence_segment_copy(pyfence_segment **copy, pyfence_segment *segment);

/* Stops holding the name. The memory stays until close. */
void pyfence_segment_release_name(pyfence_segment *segment);

/* To pass a handle to another process, send it duplicates of info.file and of `keeper`, which keeps
 * the name and a channel's role on the way. It is borrowed, and -1 if there is nothing to keep.
 * import owns both descriptors, whether it succeeds or not. `path` is info.path. */
int pyfence_segment_export(pyfence_segment *segment, int *keeper);
int pyfence_segment_import(pyfence_segment **segment, int file, int keeper, const char *path);

/* The folder of this user's named objects, or PYFENCE_NOT_FOUND. It has PYFENCE_LONGEST_PATH bytes.
 * reclaim removes one of its files if nobody holds it, and says whether it did. */
int pyfence_names_folder(char *folder);
bool pyfence_names_reclaim(const char *path);

/* What exit() does by itself, for a process that will end in another way. After `exiting`, its end
 * is no death, and every handle still works. */
void pyfence_process_exiting(void);
void pyfence_process_release_names(void);

#ifdef __cplusplus
}
#endif

#endif
