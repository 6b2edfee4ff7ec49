#include "create.h"

#include <errno.h>
#include <string.h>

#include "../os/clock.h"
#include "../os/path.h"
#include "attach.h"
#include "error.h"
#include "handles.h"
#include "lifetime.h"

/* Somebody who is removing or replacing the last file of a name may be stopped in the middle. */
enum { MOST_TRIES = 1000, RETRY_NS = 1000000, AGAIN = -1 };

static int in_use(bool by_us)
{
    if (by_us)
        return pyfence_fail(EEXIST, "this very process holds the name; close the object that has "
                                    "it first, or attach to it");
    return pyfence_fail(EEXIST,
                        "a running process holds the name; attach to it, or choose another");
}

static bool others_here_hold(const pyfence_segment *segment)
{
    bool held = false;

    pyfence_mutex_lock(&pyfence_process.mutex);
    for (const pyfence_segment *each = segment->region->handles; each; each = each->next)
        held |= each != segment && each->holds_name;
    pyfence_mutex_unlock(&pyfence_process.mutex);
    return held;
}

/* Puts the draft in the place of an abandoned file, which its holders go on using. */
static int replace(const pyfence_region *old, const char *draft, const char *path)
{
    int lock = pyfence_file_reopen(old->file, path), status = AGAIN;

    if (lock < 0)
        return errno == ENOENT ? AGAIN : pyfence_fail_to("open the shared memory");
    if (pyfence_file_lock(lock, PYFENCE_BYTE_TAKEOVER, PYFENCE_EXCLUSIVE) == 0 &&
        pyfence_names_lead_to(path, &old->identity)) {
        pyfence_names_remove_fifos(path, old->identity.inode);
        status = pyfence_path_rename(draft, path) == 0 ? PYFENCE_OK
                                                       : pyfence_fail_to("name the shared memory");
    }
    pyfence_file_lock(lock, PYFENCE_BYTE_TAKEOVER, PYFENCE_UNLOCK);
    pyfence_file_close(lock);
    return status;
}

/* PYFENCE_EXISTS if the name is in use, and AGAIN if it may be free now. A name that can be taken
 * over goes to `draft`, if there is one. */
static int meet_namesake(pyfence_name name, const pyfence_blueprint *blueprint, const char *draft,
                         const char *path)
{
    pyfence_file_status identity;
    pyfence_segment *old;
    int status = pyfence_segment_find(&old, name);
    bool by_us;

    if (status != PYFENCE_OK)
        return status == PYFENCE_NOT_FOUND ? AGAIN
               : status == PYFENCE_SYSTEM  ? status
                                           : in_use(false);
    if (old->region->header.kind == blueprint->kind && blueprint->abandoned &&
        blueprint->abandoned(blueprint->context, old)) {
        status = draft ? replace(old->region, draft, path) : AGAIN;
        pyfence_segment_close(old);
        return status;
    }
    identity = old->region->identity;
    by_us = others_here_hold(old);
    pyfence_segment_close(old); /* which removes it, if its holders have just gone */
    return pyfence_names_lead_to(path, &identity) ? in_use(by_us) : AGAIN;
}

static int publish(pyfence_region *region, pyfence_name name, const pyfence_blueprint *blueprint,
                   const char *path)
{
    int status = AGAIN;

    for (int tries = 0; status == AGAIN && tries < MOST_TRIES; tries++) {
        if (tries > 1)
            pyfence_os_nap(RETRY_NS);
        if (pyfence_path_link(region->path, path) == 0) {
            pyfence_path_remove(region->path);
            status = PYFENCE_OK;
        } else {
            status = errno == EEXIST ? meet_namesake(name, blueprint, region->path, path)
                                     : pyfence_fail_to("name the shared memory");
        }
    }
    if (status == PYFENCE_OK) {
        pyfence_mutex_lock(&pyfence_process.mutex);
        memcpy(region->path, path, strlen(region->path)); /* the two are equally long */
        pyfence_mutex_unlock(&pyfence_process.mutex);
    }
    return status == AGAIN ? in_use(false) : status;
}

/* A new file that is held, under a path that no name leads to. */
static int open_draft(pyfence_segment **segment, const pyfence_file_header *header,
                      const char *path)
{
    pyfence_path draft;
    int status, file;

    do {
        pyfence_names_draft_path(path, draft);
        if ((file = pyfence_file_create(draft)) < 0)
            return pyfence_fail_to("make a file for the shared memory");
        if ((status = pyfence_handle_open(segment, file, header, draft)) == PYFENCE_OK &&
            (status = pyfence_handle_hold_name(*segment)) != PYFENCE_OK)
            pyfence_segment_close(*segment);
        if (status != PYFENCE_OK)
            pyfence_names_reclaim(draft);
    } while (status == PYFENCE_NOT_FOUND); /* a sweep came between making and locking it */
    return status;
}

static int fill(pyfence_segment *segment, const pyfence_blueprint *blueprint)
{
    pyfence_region *region = segment->region;
    int status = pyfence_region_require(region, blueprint->least);

    if (status != PYFENCE_OK)
        return status;
    if (pyfence_file_resize(region->file, blueprint->size >> 62
                                              ? UINT64_MAX
                                              : PYFENCE_HEADER_SIZE + blueprint->size) != 0)
        return pyfence_fail_to("make the shared memory");
    if ((status = pyfence_region_commit(region, 0, PYFENCE_HEADER_SIZE + blueprint->least, true)) !=
            PYFENCE_OK ||
        (status = pyfence_handle_map(segment)) != PYFENCE_OK ||
        (blueprint->fill && (status = blueprint->fill(blueprint->context, segment)) != PYFENCE_OK))
        return status;
    memcpy(region->base, &region->header, sizeof region->header);
    return PYFENCE_OK;
}

int pyfence_create(pyfence_segment **made, pyfence_name name, const pyfence_blueprint *blueprint)
{
    pyfence_file_header header = {{0}, PYFENCE_FILE_VERSION, 0, 0, 0, {0}};
    int status = pyfence_process_watch(), file = -1;
    pyfence_segment *segment;
    pyfence_path path;

    if (status != PYFENCE_OK)
        return status;
    if (!name.text) {
        name = pyfence_name_invent(header.name);
        /* Without such memory, an invented name is used like any other. */
        if ((file = pyfence_name_create_anonymous(name)) < 0 && errno != ENOSYS)
            return pyfence_fail_to("make the shared memory");
    } else if (pyfence_name_is_valid(name) && !pyfence_name_is_invented(name)) {
        memcpy(header.name, name.text, (size_t)name.length);
    } else {
        return PYFENCE_INVALID;
    }
    memcpy(header.magic, PYFENCE_FILE_MAGIC, sizeof header.magic);
    header.size = blueprint->size;
    header.kind = (uint32_t)blueprint->kind;
    header.length = (uint32_t)name.length;

    pyfence_names_sweep(false);
    if (file >= 0)
        status = pyfence_handle_open(&segment, file, &header, NULL);
    else if ((status = pyfence_names_path(name, true, path)) == PYFENCE_OK &&
             (status = meet_namesake(name, blueprint, NULL, path)) ==
                 AGAIN) /* before a lack of memory can hide it */
        status = open_draft(&segment, &header, path);
    if (status != PYFENCE_OK)
        return status;
    if ((status = fill(segment, blueprint)) == PYFENCE_OK && file < 0)
        status = publish(segment->region, name, blueprint, path);
    if (status == PYFENCE_OK)
        *made = segment;
    else
        pyfence_segment_close(segment);
    return status;
}

typedef struct {
    const void *bytes;
    uint64_t length;
} beginning;

static int copy_beginning(void *context, pyfence_segment *segment)
{
    const beginning *first = context;

    if (first->length)
        memcpy(pyfence_segment_data(segment), first->bytes, (size_t)first->length);
    return PYFENCE_OK;
}

int pyfence_segment_make_with(pyfence_segment **segment, pyfence_name name, uint64_t size,
                              const void *bytes, uint64_t length)
{
    pyfence_blueprint blueprint = {PYFENCE_KIND_SEGMENT, 0, 0, copy_beginning, NULL, NULL};
    beginning first = {bytes, length};

    blueprint.size = blueprint.least = size;
    blueprint.context = &first;
    return segment && size && length <= size ? pyfence_create(segment, name, &blueprint)
                                             : PYFENCE_INVALID;
}

int pyfence_segment_make(pyfence_segment **segment, pyfence_name name, uint64_t size)
{
    return pyfence_segment_make_with(segment, name, size, NULL, 0);
}

int pyfence_segment_create(pyfence_segment **segment, const char *name, uint64_t size)
{
    return pyfence_segment_make(segment, pyfence_name_of(name), size);
}
