/* The board: a file that all processes of one run map. It has the recent stores to each word, and
 * what the report is made from. Nothing in it is ever waited for, so a process may be stopped or
 * killed at any instruction. */
#ifndef PYFENCE_REORDER_BOARD_H
#define PYFENCE_REORDER_BOARD_H

#include <stdbool.h>
#include <stdint.h>

enum { SLOTS = 64, HISTORY = 4, CELLS = 1 << 14, TEXTS = 1 << 13, MISSES = 1 << 10 };

/* Why a load could miss a store. */
enum cause {
    WITHHELD,  /* the reader had seen nothing later of that writer */
    OVERTAKEN, /* it had seen a later store, with no fence between the two */
    EARLY,     /* it had seen a later store behind a fence, but made no fence itself */
};

typedef struct {
    uint32_t file, line; /* `file` is the number of a text */
} site;

/* Times are nanoseconds of CLOCK_MONOTONIC. */
typedef struct {
    uint64_t before, mask; /* the word's earlier value, and the bits that were written */
    uint64_t made;
    uint64_t read; /* when another process first read or overwrote it, or 0 */
    uint64_t seen; /* a bit for each slot that may not miss it any more */
    uint32_t pid, slot, releases;
    site at;
} store;

typedef struct {
    uint64_t locked; /* since when, or 0 */
    uint64_t file, offset;
    uint64_t value, checked; /* what the word held at that time */
    uint64_t count;
    store history[HISTORY]; /* the oldest first */
} cell;

typedef struct {
    uint64_t key, count, last;
    uint32_t cause, writer, reader;
    site stored, loaded;
} miss;

typedef struct {
    uint64_t hash;
    bool is_notice;
    char chars[503];
} text;

typedef struct {
    uint64_t seed, processes;
    uint64_t flushed;         /* nobody may miss a store that was made by then */
    uint64_t unfollowed;      /* nor may whoever acquires from now on */
    uint64_t released[SLOTS]; /* the same, for the stores of one slot */
    struct {
        _Alignas(64) uint64_t stores, loads, stale;
    } counts[SLOTS];
    miss misses[MISSES];
    text texts[TEXTS];
    cell cells[CELLS];
} board;

/* Maps the file, whose first 8 bytes are the seed. Returns NULL and sets errno on failure. */
board *board_open(const char *path);
void board_close(board *it);

/* The number of a text, or 0, which is the empty one, if there is no room. */
uint32_t board_text(board *it, const char *chars);
void board_count_miss(board *it, const miss *new);

uint64_t now_ns(void);

static inline uint64_t mix(uint64_t a, uint64_t b)
{
    a = (a ^ a >> 31) * 0x9e3779b97f4a7c15 + b;
    a = (a ^ a >> 29) * 0xbf58476d1ce4e5b9;
    return a ^ a >> 32;
}

#endif
