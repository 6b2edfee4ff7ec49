/* A waiter neither blocks nor swallows a set or a notification, and none is left half given. */
#include "lock.h"
#include "traffic.h"

static pyfence_event *event;
static pyfence_condition *condition;
static pyfence_lock *lock;
static int victim;
static struct {
    int woken;
    bool changed;
} *notes;

static void begin(void)
{
    if (this_process() == victim)
        become_victim();
}

static void await_the_event(void)
{
    begin();
    OK(pyfence_event_wait(event, PYFENCE_FOREVER));
}

static void set_the_event(void)
{
    begin();
    pyfence_event_set(event);
}

SCENARIO(event_set_and_wait)
{
    OK(pyfence_event_create(&event, NULL));
    victim = choose(2) ? 3 : 1;
    start(await_the_event);
    start(await_the_event);
    start(set_the_event);
    if (!pyfence_event_is_set(event)) {
        REQUIRE(victim == 3 && !has_ended(2));
        pyfence_event_set(event);
    }
    require_end(2, NOTICE);
    resume_victim();
    require_end(1, NOTICE);
}

static void make(void)
{
    notes = notebook(sizeof *notes);
    OK(pyfence_condition_create(&condition, NULL));
    lock = pyfence_condition_lock(condition);
}

static void take(void)
{
    bool died;

    OK(pyfence_lock_recover(lock, &died, PYFENCE_FOREVER));
}

static void await_a_notification(void)
{
    int status;

    begin();
    take();
    if ((status = pyfence_condition_wait(condition, PYFENCE_FOREVER)) == PYFENCE_OWNER_DIED) {
        REQUIRE(victim_was_killed());
        return;
    }
    OK(status);
    REQUIRE(notes->changed);
    notes->woken++;
    OK(pyfence_lock_release(lock));
}

static void notify(uint64_t count)
{
    take();
    notes->changed = true;
    OK(pyfence_condition_notify(condition, count));
    OK(pyfence_lock_release(lock));
}

static void notify_one(void)
{
    pass(MS);
    notify(1);
}

/* The victim is the oldest waiter. Unless it has had the notification, the other is woken. */
static void require_one_woken(int other)
{
    pass(NOTICE);
    resume_victim();
    pass(NOTICE);
    REQUIRE(notes->woken == 1 || (victim_was_killed() && has_ended(other)));
}

SCENARIO(condition_wait)
{
    make();
    victim = 1;
    start(await_a_notification);
    if (victim_is_stopped())
        resume_victim();
    start(await_a_notification);
    start(notify_one);
    require_one_woken(2);
}

static void die_while_chosen(void)
{
    take();
    EXPECT(pyfence_condition_wait(condition, PYFENCE_FOREVER), -1);
}

/* The victim passes on the notification of a waiter that died before it had the lock. */
SCENARIO(condition_of_a_dead_waiter)
{
    make();
    victim = 2;
    start(die_while_chosen);
    start(await_a_notification);
    if (victim_is_stopped())
        resume_victim();
    start(await_a_notification);
    notify(1);
    kill_now(1);
    pass(NOTICE);
    resume_victim();
    pass(2 * NOTICE);
    REQUIRE(notes->woken || (victim_was_killed() && has_ended(3)));
}

static uint64_t count;

static void notify_as_victim(void)
{
    become_victim();
    notify(count);
}

/* Once it has changed what they wait for, they are woken or told of its death. */
SCENARIO(condition_notify)
{
    make();
    count = choose(2) ? 2 : UINT64_MAX;
    start(await_a_notification);
    start(await_a_notification);
    start(notify_as_victim);
    pass(NOTICE);
    resume_victim();
    if (!notes->changed)
        notify(count);
    require_end(1, NOTICE);
    require_end(2, NOTICE);
    REQUIRE(notes->woken == 2 || victim_was_killed());
}
