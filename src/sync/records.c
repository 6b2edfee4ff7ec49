#include "records.h"

#include <errno.h>

#include "../shm/error.h"

uint64_t pyfence_record_find(pyfence_sync *sync, uint64_t owner)
{
    PYFENCE_EACH_RECORD(cell, sync)
    {
        uint64_t *word = &pyfence_record_at(sync, cell)->owner;

        if (pyfence_word(word) == owner && pyfence_swap(word, owner, pyfence_sync_member(sync)))
            return cell;
    }
    return 0;
}

/* False if a higher cell has come first. This one then stays unused. */
static bool push(pyfence_sync *sync, uint64_t cell)
{
    pyfence_sync_record *record = pyfence_record_at(sync, cell);
    uint64_t head;

    pyfence_word_set(&record->owner, pyfence_sync_member(sync));
    do {
        if ((head = pyfence_load(&sync->shared->records)) >= cell)
            return false;
        pyfence_word_set(&record->next, head);
    } while (!pyfence_swap(&sync->shared->records, head, cell));
    return true;
}

int pyfence_record_claim(pyfence_sync *sync, uint64_t *cell)
{
    while (!(*cell = pyfence_record_find(sync, 0))) {
        int status = pyfence_word(&sync->shared->records) < PYFENCE_CELLS
                         ? pyfence_cell_take(sync->region, PYFENCE_CELLS, cell)
                         : PYFENCE_CORRUPT;

        if (status == PYFENCE_TOO_SMALL)
            status = pyfence_fail(ENOSPC,
                                  "the objects of this one's file have places for %d holders and "
                                  "waiters, which is the limit; make fewer, or give some a name",
                                  PYFENCE_CELLS - PYFENCE_OBJECT_CELLS);
        if (status != PYFENCE_OK)
            return *cell = 0, status;
        if (push(sync, *cell))
            break;
    }
    return PYFENCE_OK;
}

bool pyfence_record_inherit(pyfence_sync *sync, uint64_t cell)
{
    uint64_t *word = &pyfence_record_at(sync, cell)->owner, owner = pyfence_load(word);

    return pyfence_sync_dead(sync, owner) && pyfence_sync_join(sync) == PYFENCE_OK &&
           pyfence_swap(word, owner, pyfence_sync_member(sync));
}

void pyfence_record_leave(pyfence_sync *sync, uint64_t cell, uint64_t owner)
{
    /* It fails in a child that was forked in the middle of the wait. */
    pyfence_swap(&pyfence_record_at(sync, cell)->owner, pyfence_sync_member(sync), owner);
}
