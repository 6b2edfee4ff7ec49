/* An object's records say which members have a part in it: a borrowed permit, a wait for a
 * notification, or a place at a barrier.
 *
 * A record is claimed by one compare-and-swap of its owner, and is reused once it is free. The list
 * only grows, at its head and towards higher cells, so it can be walked at any time and has an end
 * whatever has been written to it.
 */
#ifndef PYFENCE_SYNC_RECORDS_H
#define PYFENCE_SYNC_RECORDS_H

#include "cells.h"

/* Flags beside the owner. Without one, a thread is working on the record. */
enum {
    PYFENCE_RECORD_BORROWER = 1, /* its process has a permit */
    PYFENCE_RECORD_PARTY = 2     /* its process has waited at the barrier, and may come again */
};

PYFENCE_HOT pyfence_sync_record *pyfence_record_at(const pyfence_sync *sync, uint64_t cell)
{
    return pyfence_cell(sync->region, cell);
}

PYFENCE_HOT uint64_t pyfence_record_link(const uint64_t *link, uint64_t below)
{
    uint64_t cell = pyfence_load(link);

    return cell < below ? cell : 0;
}

#define PYFENCE_EACH_RECORD(cell, sync)                                                      \
    for (uint64_t cell = pyfence_record_link(&(sync)->shared->records, PYFENCE_CELLS); cell; \
         cell = pyfence_record_link(&pyfence_record_at(sync, cell)->next, cell))

/* Claims a record whose owner is `owner`, and returns its cell, or 0. */
uint64_t pyfence_record_find(pyfence_sync *sync, uint64_t owner);

/* Claims a free record, or a new one. */
int pyfence_record_claim(pyfence_sync *sync, uint64_t *cell);

/* Claims a record if its owner is dead. If this process dies in turn, the next starts again. */
bool pyfence_record_inherit(pyfence_sync *sync, uint64_t cell);

/* Gives a claimed record this owner, which may be 0. */
void pyfence_record_leave(pyfence_sync *sync, uint64_t cell, uint64_t owner);

#endif
