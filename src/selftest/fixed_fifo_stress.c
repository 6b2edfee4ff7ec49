/* The FIFO of fixed-size records between two threads, in ring after ring of random shape. Now and
 * then a side moves to a new handle, gives up a wait, or pauses until the other sleeps. */
#include <stdlib.h>
#include <string.h>

#include "../fixed_fifo.h"
#include "../os/clock.h"
#include "random.h"
#include "team.h"

enum { LONGEST = 5000, LINE = 64, RECORDS = 4000, STEPS_PER_UPSET = 256, PAUSE_NS = 200000 };

typedef struct {
    pyfence_stress *stress;
    pyfence_fixed_fifo creator;
    void *memory;
    uint64_t seed, nbytes, size;
    unsigned flags;
} trial;

static void fill(const trial *t, uint64_t number, unsigned char *record)
{
    uint64_t seed = pyfence_random_at(t->seed, number);

    for (uint64_t at = 0; at < t->size; at += 8) {
        uint64_t word = pyfence_random_at(seed, at);

        memcpy(record + at, &word, 8);
    }
}

/* A constant size compiles to other code than a variable one. */
static int transfer(pyfence_fixed_fifo *fifo, bool put, void *record, uint64_t size,
                    int64_t timeout_ns)
{
    if (size == LINE)
        return put ? pyfence_fixed_fifo_put(fifo, record, LINE, timeout_ns)
                   : pyfence_fixed_fifo_get(fifo, record, LINE, timeout_ns);
    return put ? pyfence_fixed_fifo_put(fifo, record, size, timeout_ns)
               : pyfence_fixed_fifo_get(fifo, record, size, timeout_ns);
}

static void take_part(void *context, unsigned rank)
{
    trial *t = context;
    bool put = rank == 0;
    uint64_t random = pyfence_random_at(~t->seed, rank), number = 0;
    unsigned char record[LONGEST + 8], expected[LONGEST + 8];
    pyfence_fixed_fifo fifo;
    int status = pyfence_fixed_fifo_attach(&fifo, t->memory, t->nbytes);

    while (status == PYFENCE_OK &&
           (!put || (number < RECORDS && pyfence_stress_going(t->stress)))) {
        uint32_t upset = pyfence_random_below(&random, STEPS_PER_UPSET);
        int64_t timeout_ns = upset < 16 ? (int64_t)upset * 500 : PYFENCE_FOREVER;

        if (upset == 16)
            pyfence_os_nap(pyfence_random_below(&random, PAUSE_NS));
        if (upset == 17 && (status = pyfence_fixed_fifo_attach(&fifo, t->memory, t->nbytes)))
            break;
        fill(t, number, put ? record : expected);
        status = transfer(&fifo, put, record, t->size, timeout_ns);
        if (status == PYFENCE_TIMEOUT && timeout_ns >= 0) {
            status = PYFENCE_OK;
        } else if (status == PYFENCE_OK && !put && memcmp(record, expected, (size_t)t->size)) {
            pyfence_stress_fail(t->stress, "record %llu is wrong", (pyfence_llu)number);
            return;
        } else if (status == PYFENCE_OK) {
            number++;
            if (!put)
                pyfence_stress_count(t->stress, 1, t->size);
        }
    }
    if (put && status == PYFENCE_OK)
        status = pyfence_fixed_fifo_shutdown(&fifo);
    else if (status == PYFENCE_SHUTDOWN && (number == RECORDS || !pyfence_stress_going(t->stress)))
        status = PYFENCE_OK;
    pyfence_team_ok(t->stress, status, put ? "put" : "get");
}

static void rescue(void *context, char *text)
{
    trial *t = context;

    pyfence_text_add(text, "\nring       %llu records of %llu bytes, %s",
                     (pyfence_llu)pyfence_fixed_fifo_capacity(&t->creator), (pyfence_llu)t->size,
                     t->flags & PYFENCE_POLL ? "polling" : "sleeping");
    pyfence_fixed_fifo_shutdown(&t->creator);
}

void pyfence_stress_fixed_fifo(pyfence_stress *stress, const pyfence_stress_options *options)
{
    for (uint64_t number = 0; pyfence_stress_going(stress); number++) {
        uint64_t random = pyfence_random_at(options->seed, number);
        uint32_t longest = number % 8 == 7 ? LONGEST : 200, most = number % 3 ? 1000 : 4;
        int status = PYFENCE_SYSTEM;
        trial t;

        t.stress = stress;
        t.seed = random;
        t.size = number % 2 ? 1 + pyfence_random_below(&random, longest) : LINE;
        t.nbytes = pyfence_fixed_fifo_nbytes(t.size, 1 + pyfence_random_below(&random, most));
        t.flags = pyfence_random_below(&random, 3) ? 0 : PYFENCE_POLL;
        t.memory = malloc((size_t)t.nbytes); /* of the exact size, for a sanitizer to guard */
        if (t.memory)
            status = pyfence_fixed_fifo_create(&t.creator, t.memory, t.nbytes, t.size, t.flags);
        if (pyfence_team_ok(stress, status, "create"))
            pyfence_team_run(stress, 2, take_part, rescue, &t);
        free(t.memory);
    }
}
