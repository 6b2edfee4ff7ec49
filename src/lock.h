/* Locks, semaphores, events, conditions and barriers between processes: Python's pyfence.Lock and
 * its kin, by name. A process that is killed at any instruction hangs nobody.
 *
 * Names, create, attach, close, errors and platforms are as in segment.h. Any threads may make any
 * calls at once, but close must be a handle's last. A forked child has a copy of each handle, and
 * holds nothing. A process that exits, or closes its last handle, has died in what it holds. A
 * thread that ends has not.
 *
 * Each release, post, set, notify and arrival publishes what its thread wrote before it to the
 * thread whose wait it ends.
 */
#ifndef PYFENCE_LOCK_H
#define PYFENCE_LOCK_H

#include <stdbool.h>
#include <stdint.h>

#include "segment.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct pyfence_lock pyfence_lock;
typedef struct pyfence_semaphore pyfence_semaphore;
typedef struct pyfence_event pyfence_event;
typedef struct pyfence_condition pyfence_condition;
typedef struct pyfence_barrier pyfence_barrier;

/* Flags for create. attach finds them out. */
enum {
    PYFENCE_LOCK_RECURSIVE = 1, /* Python's RLock */
    PYFENCE_LOCK_NO_POISON = 2, /* a dead holder's lock is released, and not marked */
    PYFENCE_SEMAPHORE_BOUNDED = 1
};

enum { PYFENCE_MOST_PERMITS = 0x7FFFFFFF, PYFENCE_MOST_PARTIES = 32768 };

int pyfence_lock_create(pyfence_lock **lock, const char *name, unsigned flags);
int pyfence_lock_attach(pyfence_lock **lock, const char *name, int64_t timeout_ns);
void pyfence_lock_close(pyfence_lock *lock);

/* PYFENCE_OWNER_DIED, without the lock, if a holder has died in it and so marked it. */
int pyfence_lock_acquire(pyfence_lock *lock, int64_t timeout_ns);

/* Acquires it though it is marked, and says whether it is. Repair what it guards if so. */
int pyfence_lock_recover(pyfence_lock *lock, bool *died, int64_t timeout_ns);

/* Also clears the mark. Anybody may release a lock that is not recursive. PYFENCE_STATE if it is
 * free, or is recursive and not this thread's. */
int pyfence_lock_release(pyfence_lock *lock);

/* For its holder, after a repair that failed: releases it, and leaves the mark as it is. */
int pyfence_lock_release_unrepaired(pyfence_lock *lock);

int pyfence_semaphore_create(pyfence_semaphore **semaphore, const char *name, uint32_t value,
                             unsigned flags);
int pyfence_semaphore_attach(pyfence_semaphore **semaphore, const char *name, int64_t timeout_ns);
void pyfence_semaphore_close(pyfence_semaphore *semaphore);

/* For a count of items. release gives PYFENCE_STATE at the bound. */
int pyfence_semaphore_acquire(pyfence_semaphore *semaphore, int64_t timeout_ns);
int pyfence_semaphore_release(pyfence_semaphore *semaphore);

/* Python's `with`: a borrowed permit comes back if its process dies. give_back gives PYFENCE_STATE
 * at the bound, and PYFENCE_NOT_FOUND if this process has borrowed none and has never acquired one
 * through this handle. If it has, it is a release. */
int pyfence_semaphore_borrow(pyfence_semaphore *semaphore, int64_t timeout_ns);
int pyfence_semaphore_give_back(pyfence_semaphore *semaphore);

uint32_t pyfence_semaphore_value(pyfence_semaphore *semaphore);

int pyfence_event_create(pyfence_event **event, const char *name);
int pyfence_event_attach(pyfence_event **event, const char *name, int64_t timeout_ns);
void pyfence_event_close(pyfence_event *event);

/* A set ends every wait that has begun, even if a clear follows at once. */
void pyfence_event_set(pyfence_event *event);
void pyfence_event_clear(pyfence_event *event);
bool pyfence_event_is_set(const pyfence_event *event);
int pyfence_event_wait(pyfence_event *event, int64_t timeout_ns);

/* A condition has a recursive lock, which is closed with it. wait and notify give PYFENCE_STATE
 * unless this thread holds that. */
int pyfence_condition_create(pyfence_condition **condition, const char *name);
int pyfence_condition_attach(pyfence_condition **condition, const char *name, int64_t timeout_ns);
void pyfence_condition_close(pyfence_condition *condition);
pyfence_lock *pyfence_condition_lock(pyfence_condition *condition);

/* It holds the lock again after PYFENCE_OK and PYFENCE_TIMEOUT, but not after
 * PYFENCE_OWNER_DIED. */
int pyfence_condition_wait(pyfence_condition *condition, int64_t timeout_ns);

/* Wakes those that have waited longest. If one dies before it has the lock, the next is woken. */
int pyfence_condition_notify(pyfence_condition *condition, uint64_t count);
int pyfence_condition_notify_all(pyfence_condition *condition);

int pyfence_barrier_create(pyfence_barrier **barrier, const char *name, uint32_t parties);
int pyfence_barrier_attach(pyfence_barrier **barrier, const char *name, int64_t timeout_ns);
void pyfence_barrier_close(pyfence_barrier *barrier);

/* `index` may be NULL, and counts arrivals from 0. PYFENCE_BROKEN after abort, during reset, or if
 * a process that has waited here has been killed. PYFENCE_TIMEOUT breaks it for the others. */
int pyfence_barrier_wait(pyfence_barrier *barrier, uint32_t *index, int64_t timeout_ns);
void pyfence_barrier_abort(pyfence_barrier *barrier);
void pyfence_barrier_reset(pyfence_barrier *barrier);

#ifdef __cplusplus
}
#endif

#endif
