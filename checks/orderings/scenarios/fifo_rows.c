/* Rows, which go in runs that pass by the FIFO's own put and get. */
#include <sched.h>

#include "fifo_rows.h"

#include "scenario.h"

enum { CAPACITY = 1024, ROWS = 1000, WIDTH = 3 };

static uint64_t memory[(384 + CAPACITY) / 8];
static uint64_t sent[ROWS][2 * WIDTH], received[ROWS][2 * WIDTH];
static pyfence_guarded producer, consumer;
static const uint64_t shape = WIDTH;
static int64_t step; /* between the items of a row */

static pyfence_rows rows_of(uint64_t (*array)[2 * WIDTH], uint64_t count)
{
    pyfence_rows rows = {{array, 8, 1, &shape, &step}, sizeof *array, count, 0, 0};

    return rows;
}

/* Both poll, since a wait would order what the runs must order by themselves. */
static void put(void)
{
    pyfence_rows rows = rows_of(sent, ROWS);

    while (rows.done < ROWS) {
        int status = pyfence_rows_put(&producer, &rows);

        REQUIRE(status == PYFENCE_OK || status == PYFENCE_TIMEOUT);
        sched_yield();
    }
}

static void get(void)
{
    for (uint64_t done = 0; done < ROWS; sched_yield()) {
        pyfence_rows rows = rows_of(received + done, ROWS - done);
        pyfence_batch batch;
        int status = pyfence_rows_fill(&consumer, &rows, &batch);

        if (status != PYFENCE_TIMEOUT) {
            OK(status);
            OK(pyfence_guarded_consume(&consumer, &batch));
            done += rows.done;
        }
    }
}

void scenarios(void)
{
    for (step = 8; step <= 16; step += 8) {
        for (unsigned i = 0; i < ROWS * WIDTH; i++)
            sent[i / WIDTH][i % WIDTH * step / 8] = i * step;
        OK(pyfence_fifo_create(&producer.fifo, memory, sizeof memory, 0));
        OK(pyfence_fifo_attach(&consumer.fifo, memory, sizeof memory));
        TOGETHER(put, get);
        for (unsigned i = 0; i < ROWS * WIDTH; i++)
            REQUIRE(received[i / WIDTH][i % WIDTH * step / 8] == (uint64_t)(i * step));
    }
}
