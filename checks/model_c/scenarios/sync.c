/* The real locks and their kin in the checker's memory. Process n is member n + 1, and nobody dies.
 * channel.c stands in for the system. */
#include <string.h>

#include "sync/kinds.h"

enum { PROCESSES = 2 };

extern unsigned char route_arena[];

static struct {
    pyfence_region region;
    pyfence_segment segment;
    pyfence_condition object; /* the largest of the handles, which all start alike */
} processes[PROCESSES];

int pyfence_small_create(uint64_t kind, uint64_t value)
{
    const pyfence_sync_settings settings = {kind, value, 0}, lock = {PYFENCE_KIND_RLOCK, true, 0};
    pyfence_sync_header *header = (void *)(route_arena + PYFENCE_HEADER_SIZE);
    pyfence_condition *first = &processes[0].object;
    int status;

    *header = (pyfence_sync_header){PYFENCE_SYNC_TAG, 0, PROCESSES, 1, PYFENCE_PAGE};
    memset(processes, 0, sizeof processes);
    pyfence_process.mutex.state = 0; /* the checker abandons calls */
    for (uint64_t i = 0; i < PROCESSES; i++) {
        processes[i].region.base = route_arena;
        processes[i].region.header.size = PYFENCE_CELLS * PYFENCE_CELL;
        processes[i].region.member = (i + 1) << PYFENCE_SLOT_BITS;
        processes[i].segment.region = &processes[i].region;
    }
    if ((status = pyfence_sync_place(&first->sync, &processes[0].segment, &settings)) ||
        (status = pyfence_sync_place(&first->lock.sync, &processes[0].segment, &lock)))
        return status;
    /* Nobody looks for the dead. */
    first->sync.shared->check_at = first->lock.sync.shared->check_at = pyfence_os_now();
    first->sync.shared->as.barrier.opened_at = kind == PYFENCE_KIND_BARRIER ? pyfence_os_now() : 0;
    for (int i = 1; i < PROCESSES; i++) {
        pyfence_condition *object = &processes[i].object;

        *object = *first;
        object->sync.region = object->lock.sync.region = &processes[i].region;
    }
    return PYFENCE_OK;
}

void pyfence_small_handles(int process, void **object, pyfence_lock **lock)
{
    *object = &processes[process].object;
    *lock = &processes[process].object.lock;
}

/* Process 1's wait on the condition. The checker is spared its first step, which releases the lock.
 */
static pyfence_sync_wait begun;

int pyfence_small_begin_waiting(void)
{
    int64_t recheck = pyfence_sleep_recheck_ns(), backstop = pyfence_sleep_backstop_ns();

    begun = pyfence_sync_wait_of(PYFENCE_WAIT_CONDITION, PYFENCE_FOREVER);
    begun.condition = &processes[1].object.sync;
    pyfence_sleep_set_recheck(1, 1);
    pyfence_sync_step(&processes[1].object.lock.sync, &begun);
    pyfence_sleep_set_recheck(recheck, backstop);
    return begun.status != PYFENCE_AGAIN;
}

int pyfence_small_go_on_waiting(void)
{
    pyfence_sync_wait wait = begun;

    return pyfence_sync_finish(&pyfence_condition_kind, &processes[1].object.lock.sync, &wait);
}
