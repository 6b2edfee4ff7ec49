#include "gate_calls.h"

#include "sync/lock_private.h"
#include "sync/semaphore_private.h"

static bool is_lock(const pyfence_sync *gate)
{
    return gate->kind <= PYFENCE_KIND_RLOCK;
}

bool pyfence_gate_try_acquire(pyfence_sync *gate)
{
    return is_lock(gate) ? pyfence_lock_try(gate) : pyfence_semaphore_try(gate, false);
}

bool pyfence_gate_try_enter(pyfence_sync *gate)
{
    return is_lock(gate) ? pyfence_lock_try(gate) : pyfence_semaphore_try(gate, true);
}

int pyfence_gate_try_release(pyfence_sync *gate)
{
    return is_lock(gate) ? pyfence_lock_leave(gate)
                         : pyfence_semaphore_release((pyfence_semaphore *)gate);
}

int pyfence_gate_try_exit(pyfence_sync *gate)
{
    return is_lock(gate) ? pyfence_lock_leave(gate)
                         : pyfence_semaphore_give_back((pyfence_semaphore *)gate);
}

uint64_t pyfence_gate_free_count(pyfence_sync *gate)
{
    pyfence_sync_state state;

    pyfence_sync_look(gate, false, &state);
    return state.value;
}
