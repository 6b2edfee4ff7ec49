/* Nobody passes a barrier early, a killed party breaks it, and a stopped one does not. */
#include "lock.h"
#include "traffic.h"

enum { PARTIES = 3 };

static pyfence_barrier *barrier;
static int victim;
static struct {
    int arrived[PARTIES];
} *notes;

static void make(void)
{
    notes = notebook(sizeof *notes);
    OK(pyfence_barrier_create(&barrier, NULL, PARTIES));
}

static bool passes(int round)
{
    int status;

    notes->arrived[round]++;
    if ((status = pyfence_barrier_wait(barrier, NULL, PYFENCE_FOREVER)) == PYFENCE_BROKEN)
        return false;
    OK(status);
    EXPECT(notes->arrived[round], PARTIES);
    return true;
}

/* A barrier knows nothing of a party before its first round. */
static void party(void)
{
    REQUIRE(passes(0));
    pass(this_process() * MS);
    if (this_process() == victim)
        become_victim();
    REQUIRE((passes(1) && passes(2)) || victim_was_killed());
}

static void newcomer(void)
{
    REQUIRE(passes(0));
}

static void require_it_works_after_a_reset(int started)
{
    pyfence_barrier_reset(barrier);
    notes->arrived[0] = 0;
    for (int i = 1; i < PARTIES; i++)
        start(newcomer);
    newcomer();
    for (int i = 1; i < PARTIES; i++)
        require_end(started + i, MS);
}

SCENARIO(barrier_wait)
{
    make();
    victim = 1 + choose(PARTIES);
    for (int i = 0; i < PARTIES; i++)
        start(party);
    pass(NOTICE);
    if (victim_is_stopped()) {
        resume_victim();
        pass(NOTICE);
    }
    for (int i = 1; i <= PARTIES; i++)
        require_end(i, 0);
    require_it_works_after_a_reset(PARTIES);
}

static void wait_in_vain(void)
{
    REQUIRE(!passes(1));
}

static void reset(void)
{
    become_victim();
    pyfence_barrier_reset(barrier);
}

static void run_out_of_time(void)
{
    become_victim();
    EXPECT(pyfence_barrier_wait(barrier, NULL, MS), PYFENCE_TIMEOUT);
}

/* The waiter does not take a reset, finished or not, for the end of its round. */
SCENARIO(barrier_reset_or_timeout)
{
    make();
    start(wait_in_vain);
    start(choose(2) ? reset : run_out_of_time);
    pass(NOTICE);
    resume_victim();
    pass(NOTICE);
    if (!has_ended(1)) {
        REQUIRE(victim_was_killed());
        pyfence_barrier_abort(barrier);
    }
    require_end(1, MS);
    require_it_works_after_a_reset(2);
}
