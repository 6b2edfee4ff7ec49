/* The FIFO of fixed-size records. */
#include <string.h>

#include "fixed_fifo.h"
#include "scenario.h"

enum { RECORDS = 1000, SIZE = 24, CAPACITY = 5 };

static uint64_t memory[(384 + CAPACITY * SIZE) / 8];
static pyfence_fixed_fifo fifo; /* both roles share it */
static uint64_t last_words;

/* The size is not a constant, since the sanitizer would not see a copy that GCC inlines. */
static void put(void)
{
    unsigned char record[SIZE];

    for (unsigned number = 0; number < RECORDS; number++) {
        memset(record, (int)(number & 0xFF), SIZE);
        OK(pyfence_fixed_fifo_put(&fifo, record, pyfence_fixed_fifo_record_size(&fifo), PATIENCE));
    }
}

static void get(void)
{
    unsigned char record[SIZE];

    for (unsigned number = 0; number < RECORDS; number++) {
        OK(pyfence_fixed_fifo_get(&fifo, record, pyfence_fixed_fifo_record_size(&fifo), PATIENCE));
        for (unsigned i = 0; i < SIZE; i++)
            REQUIRE(record[i] == (number & 0xFF));
    }
}

static void shut_down(void)
{
    last_words = 42;
    OK(pyfence_fixed_fifo_shutdown(&fifo));
}

static void see_shutdown(void)
{
    unsigned char record[SIZE];

    REQUIRE(pyfence_fixed_fifo_get(&fifo, record, SIZE, PATIENCE) == PYFENCE_SHUTDOWN);
    REQUIRE(last_words == 42);
}

static void run(unsigned flags, void (*produce)(void), void (*consume)(void))
{
    OK(pyfence_fixed_fifo_create(&fifo, memory, sizeof memory, SIZE, flags));
    TOGETHER(produce, consume);
}

void scenarios(void)
{
    run(0, put, get);
    run(PYFENCE_POLL, put, get);
    run(0, shut_down, see_shutdown);
}
