/* A waker may be killed between clearing the sleeper's bit and its futex call. A sleeper without a
 * timeout must still see what was published. */
#include "fifo.h"
#include "mbarrier.h"
#include "put_signal.h"
#include "segment.h"
#include "traffic.h"

enum { SIZE = 4096 };

static pyfence_fifo fifo;
static pyfence_mbarrier barrier;
static pyfence_signal signal;

static void *shared_memory(void)
{
    pyfence_segment *segment;

    OK(pyfence_segment_create(&segment, NULL, SIZE));
    return pyfence_segment_data(segment);
}

static void wake(void (*sleep)(void), void (*waker)(void), int (*look)(void))
{
    int sleeper = start(sleep);

    start(waker);
    if (look() != PYFENCE_OK)
        resume_victim();
    if (look() == PYFENCE_OK || !victim_was_killed())
        require_end(sleeper, BACKSTOP);
}

static int peek(int64_t timeout_ns)
{
    const void *data;
    uint64_t size;

    return pyfence_fifo_peek(&fifo, &data, &size, timeout_ns);
}

static void await_a_message(void)
{
    OK(peek(PYFENCE_FOREVER));
}

static void put_a_message(void)
{
    become_victim();
    OK(pyfence_fifo_put(&fifo, "x", 1, 0));
}

static int look_for_a_message(void)
{
    return peek(0);
}

SCENARIO(fifo_wake)
{
    OK(pyfence_fifo_create(&fifo, shared_memory(), SIZE, 0));
    wake(await_a_message, put_a_message, look_for_a_message);
}

static void await_the_phase(void)
{
    OK(pyfence_mbarrier_wait(&barrier, 0, PYFENCE_FOREVER));
}

static void arrive(void)
{
    become_victim();
    OK(pyfence_mbarrier_arrive(&barrier, 1, NULL));
}

static int look_at_the_phase(void)
{
    return pyfence_mbarrier_wait(&barrier, 0, 0);
}

SCENARIO(mbarrier_wake)
{
    OK(pyfence_mbarrier_create(&barrier, shared_memory(), SIZE, 1));
    wake(await_the_phase, arrive, look_at_the_phase);
}

static int wait_for_one(int64_t timeout_ns)
{
    uint64_t seen;

    return pyfence_signal_wait_until(&signal, PYFENCE_CMP_EQ, 1, &seen, timeout_ns);
}

static void await_the_signal(void)
{
    OK(wait_for_one(PYFENCE_FOREVER));
}

static void set_the_signal(void)
{
    become_victim();
    OK(pyfence_signal_update(&signal, 1, PYFENCE_SIGNAL_SET));
}

static int look_at_the_signal(void)
{
    return wait_for_one(0);
}

SCENARIO(signal_wake)
{
    OK(pyfence_signal_create(&signal, shared_memory(), SIZE, 0));
    wake(await_the_signal, set_the_signal, look_at_the_signal);
}
