/* The memory model. The real memory always has each word's newest value, so a store cannot be lost
 * and code that is not followed sees what it would on x86. Only a followed load differs: it may
 * miss the newest followed stores to its word. It may not miss a store
 *
 *   - that its process made, or has read or overwritten;
 *   - that the writer released, or another process read, before its own process acquired;
 *   - that was made before anybody's flush, or more than 10 ms ago.
 *
 * A process counts as one CPU. Its callers take turns. */
#ifndef PYFENCE_REORDER_WEAK_H
#define PYFENCE_REORDER_WEAK_H

#include "board.h"

/* An aligned word of a shared file. */
typedef struct {
    uint64_t *real;
    uint64_t file, offset;
} place;

enum { ACQUIRES = 1, RELEASES = 2, FULL = 4 };
enum update { EXCHANGE, ADD, COMPARE_EXCHANGE };

extern board *weak_board;

/* Gives the process an identity of its own: at its start, and after a fork. */
void weak_join(board *it);

/* Loads the bits of `*mask`, and widens it to all the bits of the result that may be used. */
uint64_t weak_load(place word, uint64_t *mask, bool newest, site at);

/* The stores of one step have the same time, `made`. */
void weak_store(place word, uint64_t value, uint64_t mask, uint64_t made, site at);

/* A read-modify-write. The operands and the result stand where `mask` is. */
uint64_t weak_update(place word, enum update how, uint64_t operand, uint64_t expected,
                     uint64_t mask, site at);

void weak_fence(int effects);

/* Makes every store so far visible to every process: for whatever might order memory unseen. */
void weak_flush(void);

/* Says that this process has accessed shared memory without being followed. */
void weak_unfollowed(void);

/* Sleeps a moment, now and then, if a release would end a chance to see two stores reversed. */
void weak_linger(void);

/* The same after many stores, so that a writer does not leave its readers behind. */
void weak_pace(void);

#endif
