/* Roles: an end of a pipe, or the writer or a reader of a broadcast. Copies of a handle share its
 * role, and the other side must learn when the last of them is gone, and whether it was killed.
 *
 * A role's word names its user: the member that last began to use it. A role that has been copied
 * is also kept by a lock that each holder has on one byte of the file. A holder that is leaving
 * moves its lock to the next byte, so that the role still lives but no longer counts on it.
 *
 *                     while its user lives   if that is killed            without a user
 *   shared role       open                   open while kept, then died   open while kept; then
 * closed exclusive role    open                   died                         if the last to go
 * said so
 *
 * All but pyfence_role_status() need the process's mutex.
 */
#ifndef PYFENCE_SHM_ROLES_H
#define PYFENCE_SHM_ROLES_H

#include "region.h"

/* The word is one of these plus 8 times the user's id. */
enum {
    PYFENCE_ROLE_VACANT = 0,
    PYFENCE_ROLE_OPEN = 1,
    PYFENCE_ROLE_LEFT = 2, /* open, and its end will be no death */
    PYFENCE_ROLE_CLOSED = 3,
    PYFENCE_ROLE_DIED = 4,
    PYFENCE_ROLE_STATES = 8
};

/* VACANT, OPEN, CLOSED or DIED. The last two are for good. */
uint64_t pyfence_role_status(const pyfence_region *region, uint64_t *word, uint64_t number,
                             bool exclusive);

static inline bool pyfence_role_ended(uint64_t status)
{
    return status >= PYFENCE_ROLE_CLOSED;
}

/* These give the handle the role that its `word`, `number` and `exclusive` describe. claim gives
 * PYFENCE_REFUSED unless it is vacant. adopt is for a handle that has been imported. */
int pyfence_role_claim(pyfence_segment *handle);
int pyfence_role_adopt(pyfence_segment *handle);

/* Makes this member the user: at first use, and later if there is none. PYFENCE_STATE if an
 * exclusive role has ended. A role may have a number but no word, as a Latest's readers do: then
 * nobody learns of its end, and this only gives up the other roles that a child has inherited. */
int pyfence_role_use(pyfence_segment *handle);

/* Before a copy is made for another process, whose description `theirs` is to keep the role. */
int pyfence_role_share(pyfence_segment *handle, int theirs);

void pyfence_role_before_fork(pyfence_segment *handle);
void pyfence_role_in_child(pyfence_segment *handle);
void pyfence_role_keep_again(pyfence_segment *handle); /* on a new description */

/* Says that this process's end is no death. The role stays open until then. */
void pyfence_role_exiting(pyfence_segment *handle);

/* Gives the role up. With `for_good`, an exclusive role that only this process has used, and has
 * not handed on, ends though forked children have copies. */
void pyfence_role_leave(pyfence_segment *handle, bool for_good);

#endif
