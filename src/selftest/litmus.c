#include "litmus.h"

#include <stdlib.h>

#include "../atomics.h"
#include "../os/clock.h"
#include "../os/thread.h"
#include "../status.h"
#include "random.h"

/* The two accesses of a thread, and the pairs that a fence promises to keep in order. */
enum { LOAD_LOAD = 1, LOAD_STORE = 2, STORE_LOAD = 4, STORE_STORE = 8, ALL = 15 };

#define LOAD(word) pyfence_atomic_u32_load(word, PYFENCE_RELAXED)
#define STORE(word, value) pyfence_atomic_u32_store(word, value, PYFENCE_RELAXED)

/* A run stores its own number for "1", so that nothing has to be reset. */
typedef unsigned (*body)(unsigned accesses, uint32_t *a, uint32_t *b, uint32_t one);

typedef struct {
    body run;
    unsigned orders;
} fence_kind;

/* Each fence gets a function of its own, so that nothing else stands between the two accesses. */
#define FENCE(name, fence, orders)                                                         \
    static unsigned with_##name(unsigned accesses, uint32_t *a, uint32_t *b, uint32_t one) \
    {                                                                                      \
        uint32_t seen;                                                                     \
        switch (accesses) {                                                                \
        case STORE_LOAD:                                                                   \
            STORE(a, one);                                                                 \
            fence();                                                                       \
            return LOAD(b) == one;                                                         \
        case STORE_STORE:                                                                  \
            STORE(a, one);                                                                 \
            fence();                                                                       \
            STORE(b, one);                                                                 \
            return 0;                                                                      \
        case LOAD_STORE:                                                                   \
            seen = LOAD(a);                                                                \
            fence();                                                                       \
            STORE(b, one);                                                                 \
            return seen == one;                                                            \
        default:                                                                           \
            seen = LOAD(a);                                                                \
            fence();                                                                       \
            return 2u * (LOAD(b) == one) + (seen == one);                                  \
        }                                                                                  \
    }                                                                                      \
    static const fence_kind name##_kind = {with_##name, orders}

FENCE(none, PYFENCE_COMPILER_BARRIER, 0);
FENCE(wmb, PYFENCE_WMB, STORE_STORE);
FENCE(rmb, PYFENCE_RMB, LOAD_LOAD);
FENCE(mb, PYFENCE_MB, ALL);
FENCE(release, PYFENCE_RELEASE_FENCE, LOAD_STORE | STORE_STORE);
FENCE(acquire, PYFENCE_ACQUIRE_FENCE, LOAD_LOAD | LOAD_STORE);
FENCE(seq_cst, PYFENCE_SEQ_CST_FENCE, ALL);
FENCE(dma_wmb, PYFENCE_DMA_WMB, STORE_STORE);
FENCE(dma_rmb, PYFENCE_DMA_RMB, LOAD_LOAD);
FENCE(dma_mb, PYFENCE_DMA_MB, ALL);
FENCE(io_wmb, PYFENCE_IO_WMB, STORE_STORE);
FENCE(io_rmb, PYFENCE_IO_RMB, LOAD_LOAD);
FENCE(io_mb, PYFENCE_IO_MB, ALL);

/* clang-format off */
#define BOTH(a) {#a, {&a##_kind, &a##_kind}}
#define PAIR(a, b) {#a "+" #b, {&a##_kind, &b##_kind}}

static const struct {
    const char *name;
    const fence_kind *in_thread[2];
} fences[] = {
    BOTH(none),
    BOTH(wmb),     BOTH(rmb),     PAIR(wmb, rmb),         BOTH(mb),
    BOTH(release), BOTH(acquire), PAIR(release, acquire), BOTH(seq_cst),
    BOTH(dma_wmb), BOTH(dma_rmb), PAIR(dma_wmb, dma_rmb), BOTH(dma_mb),
    BOTH(io_wmb),  BOTH(io_rmb),  PAIR(io_wmb, io_rmb),   BOTH(io_mb),
};

static const struct {
    const char *name;
    unsigned accesses[2], reordered;
} shapes[] = {
    {"SB", {STORE_LOAD,  STORE_LOAD}, 0},
    {"MP", {STORE_STORE, LOAD_LOAD},  2},
    {"LB", {LOAD_STORE,  LOAD_STORE}, 3},
};
/* clang-format on */

#define FENCES (sizeof fences / sizeof *fences)
#define SHAPES (sizeof shapes / sizeof *shapes)

enum { PLACES = 16, SPIN_NS = 200000, RUNS_PER_CLOCK_READ = 256 };

/* What the threads tell each other when they meet: the number of the run, and news of the last. */
enum { LOADED = 3, LATE = 4, STOP = 8, NEWS_BITS = 4 };

typedef struct {
    uint32_t word, gap[63];
} line;

typedef struct {
    unsigned shape, fence;
    int64_t until;
    pyfence_litmus_counts *counts;
    line gap, arrived[2][2], places[PLACES][2];
} arena;

/* Returns the other thread's news. Sets *late if that thread cannot have been on a CPU. */
static unsigned meet(arena *a, unsigned me, uint32_t run, unsigned news, unsigned *late)
{
    const uint32_t *theirs = &a->arrived[!me][run % 2].word;
    int64_t since = 0;

    /* Keeps each run apart from the next. The release and the acquire pair with each other. */
    pyfence_atomic_u32_store(&a->arrived[me][run % 2].word, run << NEWS_BITS | news,
                             PYFENCE_RELEASE);
    *late = 0;
    for (unsigned polls = 1;; polls++) {
        uint32_t seen = pyfence_atomic_u32_load(theirs, PYFENCE_ACQUIRE);

        if ((seen ^ run << NEWS_BITS) >> NEWS_BITS == 0)
            return seen & (LOADED | LATE | STOP);
        if (*late) {
            /* A yield is quick to come back from, but only a sleeper is moved to an idle CPU. */
            if (run % 8 < 6 && polls % 64)
                pyfence_os_yield();
            else
                pyfence_os_nap(1000);
        } else if (polls == 512) {
            since = pyfence_os_now();
        } else if (polls % 512 == 0 && pyfence_os_now() - since > SPIN_NS) {
            *late = LATE;
        }
    }
}

static void play(arena *a, unsigned me)
{
    body run_body = fences[a->fence].in_thread[me]->run;
    unsigned accesses = shapes[a->shape].accesses[me], news = 0, stop = 0;
    uint64_t random = me;

    for (uint32_t run = 1;; run++) {
        line *place = a->places[run % PLACES];
        unsigned dice = pyfence_random_below(&random, 1 << 16), late, loaded, theirs;

        /* Which reorderings show depends on who has which line cached, and on who starts first. */
        if (dice & 1)
            (void)LOAD(&place[dice >> 1 & 1].word);
        theirs = meet(a, me, run, news, &late);
        if ((news | theirs) & STOP)
            return;
        for (volatile unsigned delay = dice >> 8 >> (dice >> 2 & 3); delay > 0;)
            delay = delay - 1;
        loaded = run_body(accesses, &place[me].word, &place[!me].word, run);
        if (me == 0 && run > 1) {
            unsigned r0 = accesses == STORE_STORE ? theirs & 1 : news & 1;
            unsigned r1 = accesses == STORE_STORE ? theirs >> 1 & 1 : theirs & 1;

            a->counts->runs++;
            a->counts->overlapped += !((news | theirs) & LATE);
            a->counts->outcomes[2 * r0 + r1]++;
            if (((news | theirs) & LATE || run % RUNS_PER_CLOCK_READ == 0) &&
                pyfence_os_now() >= a->until)
                stop = STOP;
        }
        news = loaded | late | stop;
    }
}

static void play_second(void *context)
{
    play(context, 1);
}

const char *pyfence_litmus_shape(unsigned shape)
{
    return shape < SHAPES ? shapes[shape].name : NULL;
}

const char *pyfence_litmus_fence(unsigned fence)
{
    return fence < FENCES ? fences[fence].name : NULL;
}

unsigned pyfence_litmus_reordered(unsigned shape)
{
    return shape < SHAPES ? shapes[shape].reordered : 0;
}

int pyfence_litmus_forbids(unsigned shape, unsigned fence)
{
    return shape < SHAPES && fence < FENCES &&
           fences[fence].in_thread[0]->orders & shapes[shape].accesses[0] &&
           fences[fence].in_thread[1]->orders & shapes[shape].accesses[1];
}

int pyfence_litmus_run(unsigned shape, unsigned fence, int64_t duration_ns,
                       pyfence_litmus_counts *counts)
{
    pyfence_thread *second;
    arena *a;

    if (shape >= SHAPES || fence >= FENCES)
        return PYFENCE_INVALID;
    a = calloc(1, sizeof *a);
    if (!a)
        return PYFENCE_SYSTEM;
    a->shape = shape;
    a->fence = fence;
    a->counts = counts;
    a->until = pyfence_os_now() + duration_ns;
    second = pyfence_thread_start(play_second, a);
    if (second) {
        play(a, 0);
        pyfence_thread_join(second);
    }
    free(a);
    return second ? PYFENCE_OK : PYFENCE_SYSTEM;
}
