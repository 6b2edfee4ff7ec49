/* A lock belongs to an open file description, and a forked child shares its parent's. It would then
 * keep the parent alive in the eyes of its peers. So each child gets a description of its own. The
 * parent opens that and takes the child's locks on it before the fork, so that the child holds its
 * names and roles from its first instruction on, even if the parent ends at once.
 */
#include "lifetime.h"

#include "../os/process.h"
#include "error.h"
#include "members.h"
#include "recovery.h"
#include "roles.h"

#define EACH_REGION(region) \
    for (pyfence_region *region = pyfence_process.regions; region; region = region->next)
#define EACH_HANDLE(handle, region) \
    for (pyfence_segment *handle = region->handles; handle; handle = handle->next)

static uint64_t proxy_byte(const pyfence_region *region)
{
    return PYFENCE_BYTE_MEMBERS + (region->proxy >> PYFENCE_SLOT_BITS);
}

/* Without a description the child can be no member yet. Its views then go to a proxy, which lives
 * for as long as this process or a later child of it has the file open. */
static void hold_for_child(pyfence_region *region)
{
    region->child_member = pyfence_region_register_child(region, region->child_locks);
    if (!region->child_member && !region->proxy)
        region->proxy = pyfence_region_register_child(region, region->locks);
    if (region->child_member || region->proxy)
        pyfence_mappings_hold_for_child(region, region->child_member ? region->child_member
                                                                     : region->proxy);
}

static void lock_for_child(pyfence_region *region)
{
    region->child_locks = pyfence_file_reopen(region->file, region->path);
    if (pyfence_region_holds_name(region))
        pyfence_file_lock(region->child_locks, PYFENCE_BYTE_NAME, PYFENCE_SHARED);
    EACH_HANDLE(handle, region)
    if (handle->role.word)
        pyfence_role_before_fork(handle);
    if (pyfence_mappings_viewed(region))
        hold_for_child(region);
    if (region->proxy)
        pyfence_file_lock(region->child_locks, proxy_byte(region), PYFENCE_SHARED);
}

static void before_fork(void)
{
    pyfence_mutex_lock(&pyfence_process.mutex);
    EACH_REGION(region)
    {
        pyfence_mutex_lock(&region->mappings.mutex);
        region->child_locks = -1;
        region->child_member = 0;
        if (region->locks >= 0)
            lock_for_child(region);
    }
}

static void after_fork(void)
{
    EACH_REGION(region)
    {
        pyfence_file_close(region->child_locks);
        EACH_HANDLE(handle, region)
        handle->role.plan = PYFENCE_PLAN_NONE;
        pyfence_mutex_unlock(&region->mappings.mutex);
    }
    pyfence_mutex_unlock(&pyfence_process.mutex);
}

/* If the parent had no descriptor to spare, the child has one now. */
static void lock_late(pyfence_region *region)
{
    if (pyfence_region_holds_name(region))
        pyfence_region_lock(region, PYFENCE_BYTE_NAME, PYFENCE_SHARED);
    if (region->proxy)
        pyfence_region_lock(region, proxy_byte(region), PYFENCE_SHARED);
    EACH_HANDLE(handle, region)
    if (handle->role.word && handle->role.keeps)
        pyfence_role_keep_again(handle);
}

static void in_child(void)
{
    pyfence_process.forks++;
    pyfence_process.exiting = false;
    EACH_REGION(region)
    {
        pyfence_file_close(region->locks);
        region->locks = region->child_locks;
        region->child_locks = -1;
        pyfence_region_become(region, region->child_member);
        pyfence_mappings_in_child(region);
        EACH_HANDLE(handle, region)
        {
            handle->ready = 0;
            if (handle->role.word)
                pyfence_role_in_child(handle);
        }
        if (region->locks < 0)
            lock_late(region);
    }
    after_fork();
}

void pyfence_segment_drop_name(pyfence_segment *segment)
{
    pyfence_region *region = segment->region;

    if (!segment->holds_name)
        return;
    segment->holds_name = false;
    pyfence_segment_close_keeper(segment);
    if (!pyfence_region_holds_name(region)) {
        pyfence_file_lock(region->locks, PYFENCE_BYTE_NAME, PYFENCE_UNLOCK);
        pyfence_names_reclaim(region->path);
    }
}

void pyfence_process_exiting(void)
{
    pyfence_mutex_lock(&pyfence_process.mutex);
    pyfence_process.exiting = true;
    EACH_REGION(region)
    {
        if (region->on_leaving)
            region->on_leaving(region);
        EACH_HANDLE(handle, region)
        if (handle->role.word)
            pyfence_role_exiting(handle);
    }
    pyfence_mutex_unlock(&pyfence_process.mutex);
}

void pyfence_process_release_names(void)
{
    pyfence_mutex_lock(&pyfence_process.mutex);
    EACH_REGION(region)
    EACH_HANDLE(handle, region)
    pyfence_segment_drop_name(handle);
    pyfence_mutex_unlock(&pyfence_process.mutex);
}

static void at_exit(void)
{
    pyfence_process_exiting();
    pyfence_process_release_names();
}

int pyfence_process_watch(void)
{
    static const pyfence_os_hooks hooks = {before_fork, after_fork, in_child, at_exit};

    return pyfence_os_install(&hooks) == 0 ? PYFENCE_OK : pyfence_fail_to("use shared memory");
}
