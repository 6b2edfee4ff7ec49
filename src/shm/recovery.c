#include "recovery.h"

#include <errno.h>

#include "../os/clock.h"
#include "error.h"
#include "members.h"

enum {
    IDLE_NS = 1000000000, /* memory that goes unused for this long is given back */
    SWEEP_NS = 100000000,
    SWEEP_NS_FOR_EACH_BLOCK = 4000,
    PROBES = 3 /* slots that a newcomer tries for a dead member before it takes a new one */
};

/* For whoever has put its own id into the slot. */
static void clear_slot(pyfence_region *region, uint64_t slot)
{
    pyfence_member *member = &region->ownership->members[slot];
    pyfence_block *block;

    pyfence_store(&member->sending[0], 0);
    pyfence_store(&member->sending[1], 0);
    pyfence_store(&member->receiving, 0);
    pyfence_store(&member->grant, 0);
    pyfence_set_bit(region->ownership->granting, slot, false);
    for (uint64_t number = 0; pyfence_block_find(region, number, &block) == PYFENCE_OK; number++)
        pyfence_set_bit(block->holders, slot, false);
}

/* Takes a slot whose member is dead. If the taker dies in turn, the next one starts again. */
static bool take_over(pyfence_region *region, uint64_t slot, uint64_t serial)
{
    uint64_t *id = &region->ownership->members[slot].id, dead = pyfence_load(id);

    if (!dead || pyfence_member_alive(region, dead) ||
        !pyfence_swap(id, dead, serial << PYFENCE_SLOT_BITS | slot))
        return false;
    clear_slot(region, slot);
    return true;
}

static int find_slot(pyfence_region *region, uint64_t serial, uint64_t *slot)
{
    pyfence_ownership *shared = region->ownership;

    for (;;) {
        uint64_t used = pyfence_members_used(region);
        uint64_t probes = used == PYFENCE_MOST_MEMBERS || used < PROBES ? used : PROBES;
        int status;

        for (*slot = 0; *slot < used; ++*slot)
            if (!pyfence_word(&shared->members[*slot].id) &&
                pyfence_swap(&shared->members[*slot].id, 0, serial << PYFENCE_SLOT_BITS | *slot))
                return PYFENCE_OK;
        for (uint64_t i = 0; i < probes; i++)
            if (take_over(region, *slot = (serial * PROBES + i) % used, serial))
                return PYFENCE_OK;
        if (used == PYFENCE_MOST_MEMBERS)
            return pyfence_fail(EBUSY,
                                "%d processes use this channel, which is the limit; close it in "
                                "some, or use several",
                                PYFENCE_MOST_MEMBERS);
        status =
            pyfence_region_commit(region, pyfence_region_offset(region, &shared->members[used]),
                                  sizeof *shared->members, false);
        if (status != PYFENCE_OK)
            return status;
        pyfence_swap(&shared->slots, used, used + 1);
    }
}

void pyfence_region_become(pyfence_region *region, uint64_t id)
{
    if (id)
        region->slot = &region->ownership->members[pyfence_member_slot(id)];
    pyfence_word_set(&region->member, id);
}

uint64_t pyfence_region_register_child(pyfence_region *region, int locks)
{
    uint64_t serial = pyfence_member_next_serial(&region->ownership->serials), slot;

    if (!serial || pyfence_file_lock(locks, PYFENCE_BYTE_MEMBERS + serial, PYFENCE_SHARED) ||
        find_slot(region, serial, &slot) != PYFENCE_OK)
        return 0;
    return serial << PYFENCE_SLOT_BITS | slot;
}

int pyfence_region_register(pyfence_region *region)
{
    uint64_t serial, slot;
    int status;

    if (region->member)
        return PYFENCE_OK;
    if ((status = pyfence_member_draw(region, &region->ownership->serials, &serial)) !=
            PYFENCE_OK ||
        (status = find_slot(region, serial, &slot)) != PYFENCE_OK)
        return status;
    pyfence_region_become(region, serial << PYFENCE_SLOT_BITS | slot);
    return PYFENCE_OK;
}

void pyfence_region_unregister(pyfence_region *region)
{
    if (region->on_leaving)
        region->on_leaving(region);
    if (region->member && region->slot)
        pyfence_swap(&region->slot->id, region->member, 0);
}

static bool reap_if_dead(pyfence_region *region, uint64_t slot)
{
    if (!take_over(region, slot, region->member >> PYFENCE_SLOT_BITS))
        return false;
    pyfence_store(&region->ownership->members[slot].id, 0);
    return true;
}

bool pyfence_region_reap_grants(pyfence_region *region)
{
    bool reaped = false;

    for (uint64_t i = pyfence_member_words(region); i-- > 0;)
        for (uint64_t bits = pyfence_word(&region->ownership->granting[i]), slot = 64 * i; bits;
             bits >>= 1, slot++)
            reaped |= bits & 1 && reap_if_dead(region, slot);
    return reaped;
}

/* Asking the kernel is dear, so it is asked only about members that have something. */
static void reap(pyfence_region *region)
{
    uint64_t holding[PYFENCE_MEMBER_WORDS] = {0}, words = pyfence_member_words(region);
    pyfence_block *block;

    for (uint64_t number = 0; pyfence_block_find(region, number, &block) == PYFENCE_OK; number++)
        for (uint64_t i = 0; i < words; i++)
            holding[i] |= pyfence_word(&block->holders[i]);
    for (uint64_t slot = pyfence_members_used(region); slot-- > 0;) {
        pyfence_member *member = &region->ownership->members[slot];

        if (holding[slot / 64] >> slot % 64 & 1 || pyfence_word(&member->sending[0]) ||
            pyfence_word(&member->sending[1]) || pyfence_word(&member->receiving))
            reap_if_dead(region, slot);
    }
}

static void correct(pyfence_free_blocks *hints, const pyfence_free_blocks *found)
{
    if (found->count) {
        pyfence_atomic_u64_fetch_min(&hints->first, found->first, PYFENCE_RELAXED);
        pyfence_atomic_i64_fetch_max(&hints->count, found->count, PYFENCE_RELAXED);
    }
}

static void sweep(pyfence_heap *heap, int64_t idle_ns)
{
    pyfence_free_blocks warm[PYFENCE_SIZE_CLASSES] = {{0, 0}},
                        cold[PYFENCE_SIZE_CLASSES] = {{0, 0}};
    pyfence_region *region = heap->region;
    pyfence_block *block;

    reap(region);
    for (uint64_t number = 0; pyfence_block_find(region, number, &block) == PYFENCE_OK; number++) {
        uint64_t state, kind;

        pyfence_heap_collect(heap, number, block);
        state = pyfence_load(&block->state);
        kind = state % PYFENCE_BLOCK_STATES;
        if (kind == PYFENCE_BLOCK_WARM &&
            (uint64_t)pyfence_os_roughly_now() - (uint64_t)pyfence_time(&block->freed_at) >=
                (uint64_t)idle_ns &&
            pyfence_heap_discard(heap, number, state))
            kind = PYFENCE_BLOCK_COLD;
        if (kind == PYFENCE_BLOCK_WARM || kind == PYFENCE_BLOCK_COLD) {
            pyfence_free_blocks *found = (kind == PYFENCE_BLOCK_WARM ? warm : cold) +
                                         pyfence_word(&block->size_class) % PYFENCE_SIZE_CLASSES;

            if (found->count++ == 0)
                found->first = number;
        }
    }
    for (uint64_t size_class = 0; size_class < PYFENCE_SIZE_CLASSES; size_class++) {
        correct(&region->ownership->warm[size_class], &warm[size_class]);
        correct(&region->ownership->cold[size_class], &cold[size_class]);
    }
}

void pyfence_heap_sweep_if_due(pyfence_heap *heap)
{
    int64_t *due = &heap->region->ownership->sweep_at, seen = pyfence_time(due);
    int64_t blocks = (int64_t)pyfence_blocks_made(heap->region), now = pyfence_os_roughly_now();
    int64_t interval = SWEEP_NS + blocks * SWEEP_NS_FOR_EACH_BLOCK;

    /* A time far ahead is another clock's. */
    if (blocks && (seen <= now || seen > now + 2 * interval) &&
        pyfence_atomic_i64_compare_exchange(due, &seen, now + interval, PYFENCE_RELAXED))
        sweep(heap, IDLE_NS);
}

void pyfence_heap_shrink(pyfence_heap *heap)
{
    sweep(heap, 0);
}

int pyfence_heap_allocate(pyfence_heap *heap, uint64_t size, pyfence_mapping **mapping)
{
    int status = pyfence_heap_take(heap, size, mapping);

    if (status != PYFENCE_SYSTEM || errno != ENOSPC)
        return status;
    pyfence_heap_shrink(heap);
    return pyfence_heap_take(heap, size, mapping);
}

bool pyfence_heap_in_use(pyfence_heap *heap)
{
    pyfence_block *block;

    for (uint64_t number = 0; pyfence_block_find(heap->region, number, &block) == PYFENCE_OK;
         number++)
        if (pyfence_word(&block->state) % PYFENCE_BLOCK_STATES >= PYFENCE_BLOCK_HELD &&
            !pyfence_word(&block->guarded))
            return true;
    return false;
}
