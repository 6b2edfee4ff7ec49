#include "handles.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "error.h"
#include "lifetime.h"
#include "recovery.h"
#include "roles.h"

static pyfence_region *known_region(const pyfence_file_status *identity)
{
    pyfence_region *region = pyfence_process.regions;

    while (region && !pyfence_file_same(&region->identity, identity))
        region = region->next;
    return region;
}

static char *copy_of(const char *text)
{
    char *copy = malloc(strlen(text) + 1);

    return copy ? memcpy(copy, text, strlen(text) + 1) : NULL;
}

static pyfence_region *new_region(int file, const pyfence_file_status *identity,
                                  const pyfence_file_header *header, const char *path)
{
    pyfence_region *region = calloc(1, sizeof *region);

    if (!region || (path && !(region->path = copy_of(path)))) {
        free(region);
        return NULL;
    }
    region->file = file;
    region->locks = region->child_locks = -1;
    region->identity = *identity;
    region->header = *header;
    region->next = pyfence_process.regions;
    return pyfence_process.regions = region;
}

static int add_handle(pyfence_segment **segment, pyfence_segment *fresh, pyfence_region *region)
{
    if (!fresh || !region) {
        free(fresh);
        return pyfence_fail_to_allocate();
    }
    fresh->region = region;
    fresh->keeper = -1;
    fresh->next = region->handles;
    *segment = region->handles = fresh;
    return PYFENCE_OK;
}

int pyfence_handle_open(pyfence_segment **segment, int file, const pyfence_file_header *header,
                        const char *path)
{
    pyfence_file_status identity;
    pyfence_region *region = NULL;
    pyfence_segment *fresh;
    int status;

    if (pyfence_file_stat(file, &identity) != 0) {
        pyfence_file_close(file);
        return pyfence_fail_to("open the shared memory");
    }
    fresh = calloc(1, sizeof *fresh);
    pyfence_mutex_lock(&pyfence_process.mutex);
    if (fresh && !(region = known_region(&identity)))
        region = new_region(file, &identity, header, path);
    if (!region || region->file != file)
        pyfence_file_close(file);
    status = add_handle(segment, fresh, region);
    pyfence_mutex_unlock(&pyfence_process.mutex);
    return status;
}

int pyfence_handle_map(pyfence_segment *segment)
{
    pyfence_region *region = segment->region;
    int status = PYFENCE_OK;

    pyfence_mutex_lock(&pyfence_process.mutex);
    if (!region->base && !(region->base = pyfence_file_map(
                               region->file, 0, PYFENCE_HEADER_SIZE + region->header.size)))
        status = errno == ERANGE ? PYFENCE_CORRUPT : pyfence_fail_to("map shared memory");
    /* Now, since the process may have changed its user by the time that it needs a lock. */
    if (region->header.kind != PYFENCE_KIND_SEGMENT && region->locks < 0 && status == PYFENCE_OK)
        region->locks = pyfence_file_reopen(region->file, region->path);
    pyfence_mutex_unlock(&pyfence_process.mutex);
    return status;
}

static int hold_name(pyfence_segment *segment)
{
    int status = segment->region->path
                     ? pyfence_region_lock(segment->region, PYFENCE_BYTE_NAME, PYFENCE_SHARED)
                     : PYFENCE_NOT_FOUND;

    segment->holds_name = status == PYFENCE_OK;
    return status;
}

int pyfence_handle_hold_name(pyfence_segment *segment)
{
    int status;

    pyfence_mutex_lock(&pyfence_process.mutex);
    status = hold_name(segment);
    if (status == PYFENCE_OK
            ? !pyfence_names_lead_to(segment->region->path, &segment->region->identity)
            : errno == EAGAIN || errno == ENOENT)
        status = PYFENCE_NOT_FOUND;
    pyfence_mutex_unlock(&pyfence_process.mutex);
    return status;
}

int pyfence_segment_copy(pyfence_segment **copy, pyfence_segment *segment)
{
    int status;

    pyfence_mutex_lock(&pyfence_process.mutex);
    status = add_handle(copy, calloc(1, sizeof **copy), segment->region);
    if (status == PYFENCE_OK)
        (*copy)->holds_name = segment->holds_name;
    pyfence_mutex_unlock(&pyfence_process.mutex);
    return status;
}

static int make_keeper(pyfence_segment *segment)
{
    pyfence_region *region = segment->region;

    if (segment->keeper < 0 &&
        (segment->keeper = pyfence_file_reopen(region->file, region->path)) < 0)
        return pyfence_fail_to("pass the shared memory on");
    if (segment->holds_name &&
        pyfence_file_lock(segment->keeper, PYFENCE_BYTE_NAME, PYFENCE_SHARED) != 0)
        return pyfence_fail_to("lock the shared memory");
    segment->role.handed_on = true;
    return segment->role.word ? pyfence_role_share(segment, segment->keeper) : PYFENCE_OK;
}

int pyfence_segment_export(pyfence_segment *segment, int *keeper)
{
    int status;

    pyfence_mutex_lock(&pyfence_process.mutex);
    status = segment->holds_name || segment->role.word ? make_keeper(segment) : PYFENCE_OK;
    *keeper = segment->keeper;
    pyfence_mutex_unlock(&pyfence_process.mutex);
    return status;
}

void pyfence_handle_take_keeper(pyfence_segment *segment, int keeper)
{
    pyfence_mutex_lock(&pyfence_process.mutex);
    segment->keeper = keeper;
    /* A process of another user cannot take a lock of its own, and goes on with the keeper's. */
    if (segment->region->path && hold_name(segment) != PYFENCE_OK) {
        segment->holds_name = true;
    } else if (!pyfence_file_locked(segment->region->file, PYFENCE_BYTE_ROLES,
                                    PYFENCE_BYTE_MEMBERS - PYFENCE_BYTE_ROLES)) {
        pyfence_segment_close_keeper(segment);
    }
    pyfence_mutex_unlock(&pyfence_process.mutex);
}

void pyfence_segment_release_name(pyfence_segment *segment)
{
    pyfence_mutex_lock(&pyfence_process.mutex);
    pyfence_segment_drop_name(segment);
    pyfence_mutex_unlock(&pyfence_process.mutex);
}

static void destroy(pyfence_region *region)
{
    if (region->base)
        pyfence_file_unmap(region->base, PYFENCE_HEADER_SIZE + region->header.size);
    pyfence_mappings_free(region);
    pyfence_file_close(region->file);
    free(region->path);
    free(region);
}

void pyfence_segment_close(pyfence_segment *segment)
{
    pyfence_region *region, **place = &pyfence_process.regions;
    pyfence_segment **link;
    int cause = errno;
    bool last;

    if (!segment)
        return;
    region = segment->region;
    pyfence_mutex_lock(&pyfence_process.mutex);
    pyfence_segment_drop_name(segment);
    pyfence_file_close(segment->keeper);
    for (link = &region->handles; *link != segment;)
        link = &(*link)->next;
    *link = segment->next;
    if ((last = !region->handles)) {
        while (*place != region)
            place = &(*place)->next;
        *place = region->next;
        pyfence_region_unregister(region);
        pyfence_file_close(region->locks);
    }
    pyfence_mutex_unlock(&pyfence_process.mutex);
    if (last)
        destroy(region);
    free(segment);
    errno = cause;
}

void *pyfence_segment_data(const pyfence_segment *segment)
{
    return segment ? segment->region->base + PYFENCE_HEADER_SIZE : NULL;
}

const char *pyfence_segment_name(const pyfence_segment *segment)
{
    return segment ? segment->region->header.name : NULL;
}

uint64_t pyfence_segment_size(const pyfence_segment *segment)
{
    return segment ? segment->region->header.size : 0;
}

void pyfence_segment_describe(const pyfence_segment *segment, pyfence_segment_info *info)
{
    const pyfence_region *region = segment->region;

    info->name.text = region->header.name;
    info->name.length = region->header.length;
    info->kind = region->header.kind;
    info->path = region->path;
    info->device = region->identity.device;
    info->inode = region->identity.inode;
    info->file = region->file;
}
