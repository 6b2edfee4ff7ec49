#include "region.h"

#include <errno.h>
#include <inttypes.h>

#include "../os/memory.h"
#include "error.h"

struct pyfence_process pyfence_process;

int pyfence_region_lock(pyfence_region *region, uint64_t byte, int mode)
{
    if (region->locks < 0 && (region->locks = pyfence_file_reopen(region->file, region->path)) < 0)
        return pyfence_fail_to("open the shared memory");
    if (pyfence_file_lock(region->locks, byte, mode) != 0)
        return pyfence_fail_to("lock the shared memory");
    return PYFENCE_OK;
}

bool pyfence_region_holds_name(const pyfence_region *region)
{
    for (const pyfence_segment *each = region->handles; each; each = each->next)
        if (each->holds_name)
            return true;
    return false;
}

/* Short of memory, Linux kills rather than refuses. So its figures are read first, but for amounts
 * that are small beside what was free the last time. */
static uint64_t allowance = 1 << 20;

enum { ALLOWED_SHARE = 64, MOST_ALLOWED = 16 << 20 };

static uint64_t free_bytes(const pyfence_region *region)
{
    uint64_t room = pyfence_file_room(region->file);
    uint64_t left = pyfence_file_in_memory(region->file) ? pyfence_os_memory_left() : UINT64_MAX;

    return room < left ? room : left;
}

static int no_room(const pyfence_region *region, uint64_t size, uint64_t free)
{
    return pyfence_fail(ENOSPC,
                        "%" PRIu64 " bytes of shared memory were asked for, and %" PRIu64
                        " are free; ask for less, or %s",
                        size, free,
                        region->path ? "enlarge /dev/shm (Docker: --shm-size), or use no name"
                                     : "add memory");
}

int pyfence_region_require(const pyfence_region *region, uint64_t size)
{
    uint64_t free, allowed = pyfence_word(&allowance);

    /* A file system's own figure is cheap, and the only guard where it cannot reserve. */
    if (size <= allowed && (!region->path || size <= pyfence_file_room(region->file))) {
        pyfence_word_set(&allowance, allowed - size);
        return PYFENCE_OK;
    }
    if (size > (free = free_bytes(region))) {
        pyfence_names_sweep(true);
        if (size > (free = free_bytes(region)))
            return no_room(region, size, free);
    }
    allowed = (free - size) / ALLOWED_SHARE;
    pyfence_word_set(&allowance, allowed < MOST_ALLOWED ? allowed : MOST_ALLOWED);
    return PYFENCE_OK;
}

int pyfence_region_no_room(const pyfence_region *region, uint64_t size)
{
    uint64_t free = free_bytes(region);

    pyfence_word_set(&allowance, 0);
    return no_room(region, size, free < size ? free : 0);
}

int pyfence_region_commit(const pyfence_region *region, uint64_t offset, uint64_t size, bool unused)
{
    int status = pyfence_region_require(region, size);

    if (status != PYFENCE_OK || pyfence_file_commit(region->file, offset, size, unused) == 0)
        return status;
    if (errno != ENOSPC && errno != ENOMEM)
        return pyfence_fail_to("reserve shared memory");
    return pyfence_region_no_room(region, size);
}
