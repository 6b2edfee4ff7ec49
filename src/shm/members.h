/* Who is alive.
 *
 * A process id can be reused, and means nothing in another namespace. So a process that uses a
 * segment becomes a member: it draws a serial number that is never given out again, and locks that
 * byte of the file. The kernel drops the lock when the process ends, however it ends. Whatever
 * shared memory records about a process, it records under the member's id, or in its slot.
 */
#ifndef PYFENCE_SHM_MEMBERS_H
#define PYFENCE_SHM_MEMBERS_H

#include "region.h"

PYFENCE_HOT uint64_t pyfence_member_slot(uint64_t id)
{
    return id % (1 << PYFENCE_SLOT_BITS);
}

PYFENCE_HOT uint64_t pyfence_members_used(const pyfence_region *region)
{
    uint64_t slots = pyfence_load(&region->ownership->slots);

    return slots < PYFENCE_MOST_MEMBERS ? slots : PYFENCE_MOST_MEMBERS;
}

/* The words of a bitmap of members that may have a bit set. */
PYFENCE_HOT uint64_t pyfence_member_words(const pyfence_region *region)
{
    return (pyfence_members_used(region) + 63) / 64;
}

/* 0 if the counter is damaged. */
uint64_t pyfence_member_next_serial(uint64_t *serials);

/* Draws a serial number from this counter, and locks its byte. Hold the process's mutex. */
int pyfence_member_draw(pyfence_region *region, uint64_t *serials, uint64_t *serial);

/* It makes a system call, unless the member is this process. */
bool pyfence_member_alive(const pyfence_region *region, uint64_t id);

/* Does any member's hazard pointer name this block? */
bool pyfence_members_guard(const pyfence_region *region, uint64_t number);

/* Adds to this member's grant, modulo 2^64, and sums those of all members. */
void pyfence_member_grant(pyfence_region *region, uint64_t amount);
uint64_t pyfence_members_sum_grants(const pyfence_region *region);

PYFENCE_HOT uint64_t pyfence_members_granted(const pyfence_region *region)
{
    uint64_t any = 0;

    for (uint64_t i = pyfence_member_words(region); i-- > 0;)
        any |= pyfence_load(&region->ownership->granting[i]);
    return any ? pyfence_members_sum_grants(region) : 0;
}

#endif
