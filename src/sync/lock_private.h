/* A lock's state is its holder's member id, or 0, plus a bit for the mark. So the step that takes
 * it also records who has, and there is no moment at which a death leaves it unaccounted for.
 *
 *   0  --acquire-->  id  --release-->  0
 *                    id  --a waiter finds that id is dead-->  MARKED, or 0 without poison
 *   MARKED  --recover-->  id + MARKED  --release-->  0
 *                         id + MARKED  --release_unrepaired, or a death-->  MARKED
 *
 * The holder then writes which of its threads it is, and clears that before it releases. Only that
 * thread acts on finding itself there, so those words need no ordering.
 */
#ifndef PYFENCE_SYNC_LOCK_PRIVATE_H
#define PYFENCE_SYNC_LOCK_PRIVATE_H

#include "gate.h"

enum { PYFENCE_LOCK_MARKED = 1 };

/* Distinguishes the threads of a process, also from those that have ended. */
uint64_t pyfence_thread_number(void);

/* With the member in it, what a dead holder left is never taken for a thread of the next. */
PYFENCE_HOT uint64_t pyfence_lock_thread(uint64_t member)
{
    return (member << 16) + pyfence_thread_number();
}

PYFENCE_HOT bool pyfence_lock_is_mine(const pyfence_sync *lock)
{
    uint64_t member = pyfence_sync_member(lock);

    return member && pyfence_word(&lock->shared->as.lock.thread) == pyfence_lock_thread(member);
}

/* Takes it if it is free or this thread's own, without any system call. */
bool pyfence_lock_try(pyfence_sync *lock);

/* Marks or frees it if its holder is dead. */
void pyfence_lock_check(pyfence_sync *lock);

/* Has a holder died since `last_dead` was this? */
bool pyfence_lock_has_failed(const pyfence_sync *lock, uint64_t last_dead);

#endif
