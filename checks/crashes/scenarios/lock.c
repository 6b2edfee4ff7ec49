/* A lock's holders exclude each other, nobody takes it unawares from a dead one, and only a holder
 * that is stopped keeps anybody waiting. */
#include "sync/sync_calls.h"
#include "traffic.h"

enum { USERS = 3 };

static pyfence_lock *lock;
static unsigned flags;
static int victim;
static int64_t hold;
static struct {
    int holder, repairs;
    int64_t died_at;
} *notes;

static void make(unsigned with)
{
    notes = notebook(sizeof *notes);
    OK(pyfence_lock_create(&lock, NULL, flags = with));
}

static void take(void)
{
    int status = pyfence_lock_acquire(lock, PYFENCE_FOREVER);
    bool died = flags & PYFENCE_LOCK_NO_POISON;

    if (status == PYFENCE_OWNER_DIED) {
        REQUIRE(!died && (notes->died_at || victim_was_killed()));
        REQUIRE(!notes->died_at || was_stopped(this_process()) || now() - notes->died_at < NOTICE);
        status = pyfence_lock_recover(lock, &died, PYFENCE_FOREVER);
        notes->repairs += died;
    }
    OK(status);
    if (notes->holder && !(died && was_killed(notes->holder)))
        fail("process %d has the lock, and process %d never left it", this_process(),
             notes->holder);
    notes->holder = this_process();
}

static void use(void)
{
    if (this_process() == victim)
        become_victim();
    take();
    if (flags & PYFENCE_LOCK_RECURSIVE)
        OK(pyfence_lock_acquire(lock, 0));
    pass(hold);
    if (flags & PYFENCE_LOCK_RECURSIVE)
        OK(pyfence_lock_release(lock));
    notes->holder = 0;
    OK(pyfence_lock_release(lock));
}

static bool is_held(void)
{
    pyfence_sync_state state;

    pyfence_sync_look((pyfence_sync *)lock, false, &state);
    return !state.value;
}

static void require_all_served(int users, int64_t ns)
{
    pass(ns);
    if (victim_is_stopped() && is_held()) {
        resume_victim();
        pass(ns);
    }
    for (int user = 1; user <= users; user++)
        if (user != victim || !victim_is_stopped())
            require_end(user, 0);
    resume_victim();
    require_end(victim, ns);
    notes->died_at = notes->died_at ? now() : 0;
    use();
    OK(pyfence_lock_acquire(lock, 0));
}

static void contend(unsigned with, int64_t ns)
{
    make(with);
    hold = ns, victim = 1 + choose(USERS);
    for (int user = 0; user < USERS; user++)
        start(use);
    require_all_served(USERS, USERS * hold + NOTICE);
}

SCENARIO(lock_held_briefly)
{
    contend(choose(2) ? PYFENCE_LOCK_RECURSIVE : PYFENCE_LOCK_NO_POISON, MS / 10);
}

/* The waiters have time to claim turns. */
SCENARIO(lock_held_long)
{
    contend(0, 60 * MS);
}

static void die_in_it(void)
{
    take();
    pass(10 * MS);
    notes->died_at = now();
    die();
}

/* The victim watches for the death, marks the lock, or repairs it. */
SCENARIO(lock_of_a_dead_holder)
{
    make(0);
    victim = 2 + choose(2);
    start(die_in_it);
    start(use);
    start(use);
    require_all_served(3, 2 * NOTICE);
    REQUIRE(notes->repairs == 1 || (notes->repairs == 2 && victim_was_killed()));
}
