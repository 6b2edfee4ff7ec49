/* The sequence lock. Its value is misaligned at both ends, and is no data race. */
#include "seqlock.h"

#include <string.h>

#include "scenario.h"

enum { WRITES = 2000, SIZE = 29 };

static uint64_t sequence, memory[5];
#define VALUE ((char *)memory + 3)

static void write_one(void)
{
    unsigned char value[SIZE];
    uint64_t writes = pyfence_seqlock_read_begin(&sequence) / 2;

    pyfence_seqlock_write(&sequence, VALUE, memset(value, (int)(writes + 1), SIZE), SIZE);
}

static uint64_t read_whole(void)
{
    unsigned char copy[SIZE];
    uint64_t writes = pyfence_seqlock_read(&sequence, VALUE, copy, SIZE);

    REQUIRE(copy[0] == writes % 256 && memcmp(copy, copy + 1, SIZE - 1) == 0);
    return writes;
}

static void read_one(void)
{
    read_whole();
}

static void write_all(void)
{
    for (int i = 1; i < WRITES; i++)
        write_one();
}

static void read_all(void)
{
    while (read_whole() < WRITES)
        ;
}

/* A writer that is killed leaves no value, until its successor has written one. */
static void restart(void)
{
    unsigned char copy[SIZE];

    pyfence_seqlock_write_begin(&sequence);
    REQUIRE(!pyfence_seqlock_try_read(&sequence, VALUE, copy, SIZE));
    write_one();
    REQUIRE(pyfence_seqlock_try_read(&sequence, VALUE, copy, SIZE) && read_whole() == WRITES + 1);
}

void scenarios(void)
{
    scenario_in_turn(write_one, read_one);
    TOGETHER(write_all, read_all, read_all);
    restart();
    for (const char *byte = (char *)memory; byte < (char *)(memory + 5); byte++)
        REQUIRE((*byte != 0) == (byte >= VALUE && byte < VALUE + SIZE));
}
