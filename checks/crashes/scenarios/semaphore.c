/* No permit is lost or made up, and none lies free while somebody waits. */
#include "lock.h"
#include "traffic.h"

enum { USERS = 3 };

static pyfence_semaphore *semaphore;
static int permits, victim;
static bool *has_permit;

static void make(int value)
{
    has_permit = notebook(MOST_PROCESSES);
    OK(pyfence_semaphore_create(&semaphore, NULL, (uint32_t)(permits = value), 0));
}

static int living_holders(void)
{
    int count = 0;

    for (int user = 1; user <= USERS; user++)
        count += has_permit[user] && !was_killed(user);
    return count;
}

static void borrow(void)
{
    if (this_process() == victim)
        become_victim();
    OK(pyfence_semaphore_borrow(semaphore, PYFENCE_FOREVER));
    has_permit[this_process()] = true;
    REQUIRE(living_holders() <= permits);
    pass(MS / 10);
    has_permit[this_process()] = false;
    OK(pyfence_semaphore_give_back(semaphore));
}

static void require_all_back(void)
{
    pass(NOTICE);
    if (permits == 1)
        resume_victim(); /* it may have the only one */
    for (int user = 1; user <= USERS; user++)
        if (user != victim || !victim_is_stopped())
            require_end(user, NOTICE);
    resume_victim();
    require_end(victim, NOTICE);
    EXPECT(pyfence_semaphore_value(semaphore), permits);
}

SCENARIO(semaphore_borrow_and_give_back)
{
    make(1 + choose(2));
    victim = choose(2) ? USERS : 1;
    for (int user = 0; user < USERS; user++)
        start(borrow);
    require_all_back();
}

static void die_with_a_permit(void)
{
    OK(pyfence_semaphore_borrow(semaphore, 0));
    die();
}

/* The victim is the one that gives it back. */
SCENARIO(semaphore_of_a_dead_borrower)
{
    make(1);
    victim = 2;
    start(die_with_a_permit);
    start(borrow);
    start(borrow);
    require_all_back();
}

static void consume(void)
{
    if (this_process() == victim)
        become_victim();
    OK(pyfence_semaphore_acquire(semaphore, PYFENCE_FOREVER));
    has_permit[this_process()] = true;
}

static void produce(void)
{
    if (this_process() == victim)
        become_victim();
    OK(pyfence_semaphore_release(semaphore));
}

SCENARIO(semaphore_of_items)
{
    make(0);
    victim = 1 + choose(USERS);
    start(consume);
    start(consume);
    start(produce);
    pass(NOTICE);
    EXPECT(pyfence_semaphore_value(semaphore), 0);
    resume_victim();
    pass(NOTICE);
    EXPECT(pyfence_semaphore_value(semaphore), 0);
    REQUIRE(has_permit[1] + has_permit[2] == 1 || (victim_was_killed() && !living_holders()));
}
