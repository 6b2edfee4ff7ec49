#include "members.h"

uint64_t pyfence_member_next_serial(uint64_t *serials)
{
    uint64_t serial = pyfence_atomic_u64_fetch_add(serials, 1, PYFENCE_RELAXED) + 1;

    return serial >> 48 ? 0 : serial;
}

int pyfence_member_draw(pyfence_region *region, uint64_t *serials, uint64_t *serial)
{
    if (!(*serial = pyfence_member_next_serial(serials)))
        return PYFENCE_CORRUPT;
    return pyfence_region_lock(region, PYFENCE_BYTE_MEMBERS + *serial, PYFENCE_SHARED);
}

bool pyfence_member_alive(const pyfence_region *region, uint64_t id)
{
    uint64_t serial = id >> PYFENCE_SLOT_BITS;

    return serial && (serial == pyfence_word(&region->member) >> PYFENCE_SLOT_BITS ||
                      pyfence_file_locked(region->file, PYFENCE_BYTE_MEMBERS + serial, 1));
}

bool pyfence_members_guard(const pyfence_region *region, uint64_t number)
{
    for (uint64_t slot = pyfence_members_used(region); slot-- > 0;) {
        const pyfence_member *member = &region->ownership->members[slot];

        if (pyfence_load(&member->sending[0]) == number + 1 ||
            pyfence_load(&member->sending[1]) == number + 1 ||
            pyfence_load(&member->receiving) == number + 1)
            return true;
    }
    return false;
}

void pyfence_member_grant(pyfence_region *region, uint64_t amount)
{
    uint64_t total;

    pyfence_mutex_lock(&region->mappings.mutex);
    total = pyfence_word(&region->slot->grant) + amount;
    pyfence_store(&region->slot->grant, total);
    pyfence_set_bit(region->ownership->granting, pyfence_member_slot(region->member), total != 0);
    pyfence_mutex_unlock(&region->mappings.mutex);
}

uint64_t pyfence_members_sum_grants(const pyfence_region *region)
{
    uint64_t sum = 0;

    for (uint64_t i = pyfence_member_words(region); i-- > 0;) {
        const pyfence_member *member = &region->ownership->members[64 * i];

        for (uint64_t bits = pyfence_load(&region->ownership->granting[i]); bits;
             bits >>= 1, member++)
            if (bits & 1)
                sum += pyfence_load(&member->grant);
    }
    return sum;
}
