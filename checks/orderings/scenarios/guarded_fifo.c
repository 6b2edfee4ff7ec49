/* The lock that lets Python's threads share one end of a FIFO. */
#include "guarded_fifo.h"

#include "scenario.h"

static uint64_t memory[1024];
static pyfence_guarded guarded;

static void put(void)
{
    const pyfence_span message = {"x", 1};
    uint64_t sent = 0;

    OK(pyfence_guarded_put(&guarded, &message, 1, &sent));
}

void scenarios(void)
{
    OK(pyfence_fifo_create(&guarded.fifo, memory, sizeof memory, 0));
    TOGETHER(put, put);
}
