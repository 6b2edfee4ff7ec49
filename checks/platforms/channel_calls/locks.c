/* lock.h, between processes that find each object by its name. */
#include "support.h"

#include "lock.h"

static void a_dead_holder_marks_a_lock(void)
{
    pyfence_lock *lock, *theirs;
    bool marked;
    pid_t child;

    OK(pyfence_lock_create(&lock, "lock", 0));
    EQUAL(pyfence_lock_create(&theirs, "lock", 0), PYFENCE_EXISTS);
    EQUAL(pyfence_lock_release(lock), PYFENCE_STATE);
    OK(pyfence_lock_acquire(lock, 0));
    EQUAL(pyfence_lock_acquire(lock, MOMENT), PYFENCE_TIMEOUT);
    IN_CHILD(child, OK(pyfence_lock_attach(&theirs, "lock", 0));
             OK(pyfence_lock_acquire(theirs, PYFENCE_FOREVER)); die());
    nap();
    OK(pyfence_lock_release(lock));
    died(child);
    EQUAL(pyfence_lock_acquire(lock, 0), PYFENCE_OWNER_DIED);
    OK(pyfence_lock_recover(lock, &marked, 0));
    HOLDS(marked);
    OK(pyfence_lock_release_unrepaired(lock));
    EQUAL(pyfence_lock_acquire(lock, PYFENCE_FOREVER), PYFENCE_OWNER_DIED);
    OK(pyfence_lock_recover(lock, &marked, 0));
    OK(pyfence_lock_release(lock));
    OK(pyfence_lock_recover(lock, &marked, 0));
    HOLDS(!marked);
    pyfence_lock_close(lock);
}

static void attach_finds_the_flags_out(void)
{
    pyfence_lock *lock, *theirs;
    pid_t child;

    OK(pyfence_lock_create(&lock, "lock", PYFENCE_LOCK_RECURSIVE | PYFENCE_LOCK_NO_POISON));
    IN_CHILD(child, OK(pyfence_lock_attach(&theirs, "lock", 0));
             OK(pyfence_lock_acquire(theirs, 0)); OK(pyfence_lock_acquire(theirs, 0)); die());
    died(child);
    EQUAL(pyfence_lock_release(lock), PYFENCE_STATE);
    OK(pyfence_lock_acquire(lock, 0));
    OK(pyfence_lock_release(lock));
    EQUAL(pyfence_lock_release(lock), PYFENCE_STATE);
    pyfence_lock_close(lock);
}

static void only_borrowed_permits_come_back(void)
{
    pyfence_semaphore *semaphore, *theirs;
    pid_t child;

    OK(pyfence_semaphore_create(&semaphore, "permits", 2, PYFENCE_SEMAPHORE_BOUNDED));
    EQUAL(pyfence_semaphore_release(semaphore), PYFENCE_STATE);
    IN_CHILD(child, OK(pyfence_semaphore_attach(&theirs, "permits", 0));
             OK(pyfence_semaphore_acquire(theirs, 0)); OK(pyfence_semaphore_borrow(theirs, 0));
             die());
    died(child);
    OK(pyfence_semaphore_borrow(semaphore, 0));
    EQUAL(pyfence_semaphore_acquire(semaphore, MOMENT), PYFENCE_TIMEOUT);
    OK(pyfence_semaphore_give_back(semaphore));
    EQUAL(pyfence_semaphore_give_back(semaphore), PYFENCE_NOT_FOUND);
    OK(pyfence_semaphore_release(semaphore));
    EQUAL(pyfence_semaphore_value(semaphore), 2);
    pyfence_semaphore_close(semaphore);
}

static void a_set_ends_a_wait(void)
{
    pyfence_event *event, *theirs;
    pid_t child;

    OK(pyfence_event_create(&event, "event"));
    IN_CHILD(child, OK(pyfence_event_attach(&theirs, "event", 0)); nap();
             pyfence_event_set(theirs));
    OK(pyfence_event_wait(event, PYFENCE_FOREVER));
    HOLDS(pyfence_event_is_set(event));
    exited(child);
    pyfence_event_clear(event);
    EQUAL(pyfence_event_wait(event, MOMENT), PYFENCE_TIMEOUT);
    pyfence_event_close(event);
}

static void notify_and_die(void)
{
    pyfence_condition *condition;

    OK(pyfence_condition_attach(&condition, "condition", 0));
    OK(pyfence_lock_acquire(pyfence_condition_lock(condition), PATIENCE));
    OK(pyfence_condition_notify(condition, 1));
    OK(pyfence_condition_wait(condition, PATIENCE));
    die();
}

static void a_wait_ends_by_a_notification_or_a_death(void)
{
    pyfence_condition *condition;
    pid_t child;

    OK(pyfence_condition_create(&condition, "condition"));
    EQUAL(pyfence_condition_wait(condition, 0), PYFENCE_STATE);
    EQUAL(pyfence_condition_notify_all(condition), PYFENCE_STATE);
    OK(pyfence_lock_acquire(pyfence_condition_lock(condition), 0));
    EQUAL(pyfence_condition_wait(condition, MOMENT), PYFENCE_TIMEOUT);
    IN_CHILD(child, notify_and_die());
    OK(pyfence_condition_wait(condition, PYFENCE_FOREVER));
    OK(pyfence_condition_notify_all(condition));
    EQUAL(pyfence_condition_wait(condition, PYFENCE_FOREVER), PYFENCE_OWNER_DIED);
    died(child);
    pyfence_condition_close(condition);
}

static void a_killed_party_breaks_a_barrier_and_one_that_exits_does_not(void)
{
    pyfence_barrier *barrier, *theirs;
    uint32_t index = 2;
    pid_t child;

    OK(pyfence_barrier_create(&barrier, "barrier", 2));
    IN_CHILD(child, OK(pyfence_barrier_wait(barrier, NULL, PATIENCE)));
    OK(pyfence_barrier_wait(barrier, &index, PATIENCE));
    HOLDS(index < 2);
    exited(child);
    IN_CHILD(child, OK(pyfence_barrier_attach(&theirs, "barrier", 0));
             OK(pyfence_barrier_wait(theirs, NULL, PATIENCE)); die());
    OK(pyfence_barrier_wait(barrier, NULL, PATIENCE));
    died(child);
    EQUAL(pyfence_barrier_wait(barrier, NULL, PYFENCE_FOREVER), PYFENCE_BROKEN);
    pyfence_barrier_reset(barrier);
    EQUAL(pyfence_barrier_wait(barrier, NULL, MOMENT), PYFENCE_TIMEOUT);
    pyfence_barrier_reset(barrier);
    pyfence_barrier_abort(barrier);
    EQUAL(pyfence_barrier_wait(barrier, NULL, PYFENCE_FOREVER), PYFENCE_BROKEN);
    pyfence_barrier_close(barrier);
}

static void bad_arguments_are_refused(void)
{
    pyfence_semaphore *semaphore = NULL;
    pyfence_barrier *barrier = NULL;
    pyfence_lock *lock = NULL;
    pyfence_event *event;

    EQUAL(pyfence_lock_create(NULL, "x", 0), PYFENCE_INVALID);
    EQUAL(pyfence_lock_create(&lock, "x", 4), PYFENCE_INVALID);
    EQUAL(pyfence_semaphore_create(&semaphore, "x", UINT32_MAX, 0), PYFENCE_INVALID);
    EQUAL(pyfence_barrier_create(&barrier, "x", 0), PYFENCE_INVALID);
    EQUAL(pyfence_barrier_create(&barrier, "x", PYFENCE_MOST_PARTIES + 1), PYFENCE_INVALID);
    EQUAL(pyfence_lock_attach(&lock, "x", MOMENT), PYFENCE_NOT_FOUND);
    OK(pyfence_event_create(&event, "x"));
    EQUAL(pyfence_lock_attach(&lock, "x", 0), PYFENCE_FOREIGN);
    HOLDS(!lock && !semaphore && !barrier);
    pyfence_lock_close(NULL);
    pyfence_event_close(event);
}

void test_locks(void)
{
    RUN(a_dead_holder_marks_a_lock);
    RUN(attach_finds_the_flags_out);
    RUN(only_borrowed_permits_come_back);
    RUN(a_set_ends_a_wait);
    RUN(a_wait_ends_by_a_notification_or_a_death);
    RUN(a_killed_party_breaks_a_barrier_and_one_that_exits_does_not);
    RUN(bad_arguments_are_refused);
}
