/* Locks, semaphores, events, conditions and barriers. */
#include "lock.h"
#include "scenario.h"

enum { ROUNDS = 300 };

static pyfence_lock *lock;
static pyfence_semaphore *semaphore;
static pyfence_event *event;
static pyfence_condition *condition;
static pyfence_barrier *barrier;
static unsigned total, slots[2][2];

static void in_the_lock(void)
{
    OK(pyfence_lock_acquire(lock, PATIENCE));
    total++;
    OK(pyfence_lock_release(lock));
}

static void with_the_permit(void)
{
    OK(pyfence_semaphore_borrow(semaphore, PATIENCE));
    total++;
    OK(pyfence_semaphore_give_back(semaphore));
}

static void (*once)(void);

static void again_and_again(void)
{
    for (unsigned round = 0; round < ROUNDS; round++)
        once();
}

static void exclude(void (*use)(void))
{
    use(); /* joining takes a mutex, which would order the rest */
    scenario_in_turn(use, use);
    once = use, total = 0;
    TOGETHER(again_and_again, again_and_again, again_and_again);
    REQUIRE(total == 3 * ROUNDS);
}

static void post(void)
{
    OK(pyfence_semaphore_release(semaphore));
}

static void consume(void)
{
    OK(pyfence_semaphore_acquire(semaphore, 0));
}

static void set(void)
{
    pyfence_event_set(event);
}

static void await_the_event(void)
{
    OK(pyfence_event_wait(event, 0));
}

static void alternate(unsigned parity)
{
    pyfence_lock *guard = pyfence_condition_lock(condition);

    for (unsigned round = 0; round < ROUNDS; round++) {
        OK(pyfence_lock_acquire(guard, PATIENCE));
        while (total % 2 != parity)
            OK(pyfence_condition_wait(condition, PATIENCE));
        total++;
        OK(pyfence_condition_notify(condition, 1));
        OK(pyfence_lock_release(guard));
    }
}

static void meet(unsigned party)
{
    for (unsigned round = 0; round < ROUNDS; round++) {
        slots[round % 2][party] = round;
        OK(pyfence_barrier_wait(barrier, 0, PATIENCE));
        REQUIRE(slots[round % 2][!party] == round);
    }
}

static void even(void)
{
    meet(0);
    alternate(0);
}

static void odd(void)
{
    meet(1);
    alternate(1);
}

void scenarios(void)
{
    OK(pyfence_lock_create(&lock, 0, 0));
    exclude(in_the_lock);

    OK(pyfence_semaphore_create(&semaphore, 0, 1, 0));
    exclude(with_the_permit);
    consume();
    scenario_in_turn(post, consume);

    OK(pyfence_event_create(&event, 0));
    scenario_in_turn(set, await_the_event);
    scenario_in_turn(set, await_the_event); /* though it is set already */

    OK(pyfence_barrier_create(&barrier, 0, 2));
    OK(pyfence_condition_create(&condition, 0));
    TOGETHER(even, odd);
}
