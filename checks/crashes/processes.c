/* Takes turns among the processes, and stands in for the clock and the futex.
 *
 * A process that waits stops itself. When process 0 waits, it continues the others one at a time,
 * in the order in which they are due.
 */
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/futex.h"
#include "wait/spin.h"
#include "world.h"

#define LONGEST_RUN (100 * SECOND)

enum { CLOCK_READ_NS = 4000, YIELD_NS = 200000, MOST_REAL_SECONDS = 60 };

static int self;
static bool at_risk;

int this_process(void)
{
    return self;
}

static void await_its_turn_ending(struct process *process)
{
    int status;

    REQUIRE(waitpid(process->id, &status, WUNTRACED) == process->id);
    if (!WIFSTOPPED(status) && process->state != KILLED)
        fail("process %d ended: %s", (int)(process - world->processes),
             strsignal(WTERMSIG(status)));
}

static void run_the_others(void)
{
    for (;;) {
        struct process *next = world->processes;

        for (struct process *each = next + world->started; each > world->processes; each--)
            if (each->state == WAITING && each->until <= next->until)
                next = each;
        if (next->until > LONGEST_RUN)
            fail("a wait never ends");
        if (next->until > world->now)
            world->now = next->until;
        if (next == world->processes)
            return;
        kill(next->id, SIGCONT);
        await_its_turn_ending(next);
    }
}

static void end_turn(int state, int64_t ns, uint64_t word)
{
    struct process *process = &world->processes[self];

    process->state = state;
    process->until = world->now + pyfence_shorter(ns, LONGEST_RUN);
    process->word = word;
    if (self == 0)
        run_the_others();
    else
        raise(state == KILLED ? SIGKILL : SIGSTOP);
    process->word = 0;
}

void run_as_first_process(void (*scenario)(void))
{
    cpu_set_t here;

    /* Turns are cheaper on one processor. */
    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof here, &here);
    alarm(MOST_REAL_SECONDS);
    world->now = SECOND;
    open_ledger();
    sabotage_sleeping();
    scenario();
    for (int i = 1; i <= world->started; i++)
        if (!was_killed(i) && kill(world->processes[i].id, SIGKILL) == 0)
            waitpid(world->processes[i].id, NULL, 0);
    _exit(0);
}

int start(void (*run)(void))
{
    int number = ++world->started;
    pid_t id;

    REQUIRE(self == 0 && number < MOST_PROCESSES);
    REQUIRE((id = fork()) >= 0);
    if (id == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        self = number;
        run();
        opaque_step(CALLER, false);
        end_turn(RETURNED, 0, 0);
    }
    world->processes[number].id = id;
    await_its_turn_ending(&world->processes[number]);
    return number;
}

void die(void)
{
    end_turn(KILLED, 0, 0);
    __builtin_unreachable();
}

void kill_now(int process)
{
    world->processes[process].state = KILLED;
    kill(world->processes[process].id, SIGKILL);
    await_its_turn_ending(&world->processes[process]);
}

void become_victim(void)
{
    REQUIRE(self != 0 && !world->victim);
    world->victim = self;
    at_risk = true;
}

void fault_point(const void *place, bool changed, void (*unmake)(void))
{
    if (!at_risk || !(world->fault = choose(1 + (unmake ? KILL_REORDERED : changed ? KILL : STOP))))
        return;
    at_risk = false;
    world->place = place;
    if (world->fault == KILL_REORDERED)
        unmake();
    end_turn(world->fault == STOP ? STOPPED : KILLED, 0, 0);
}

bool was_killed(int process)
{
    return world->processes[process].state == KILLED;
}

bool has_ended(int process)
{
    return world->processes[process].state >= RETURNED;
}

bool was_stopped(int process)
{
    return process == world->victim && world->fault == STOP;
}

bool victim_was_killed(void)
{
    return world->fault >= KILL;
}

bool victim_is_stopped(void)
{
    return world->processes[world->victim].state == STOPPED;
}

void resume_victim(void)
{
    if (victim_is_stopped())
        world->processes[world->victim].state = WAITING;
    pass(0);
}

int64_t now(void)
{
    return world->now;
}

void pass(int64_t ns)
{
    opaque_step(CALLER, false);
    end_turn(WAITING, ns, 0);
}

/* clock.h, futex.h and spin.h */

int64_t pyfence_os_now(void)
{
    if (world->now > LONGEST_RUN)
        fail("a wait never ends");
    return world->now += CLOCK_READ_NS;
}

int64_t pyfence_os_roughly_now(void)
{
    return world->now;
}

void pyfence_os_yield(void)
{
    pass(YIELD_NS);
}

void pyfence_os_nap(int64_t ns)
{
    pass(ns);
}

void pyfence_os_wait(const void *word, unsigned size, uint64_t old, int64_t ns, int64_t backoff_ns)
{
    (void)backoff_ns;
    opaque_step(CALLER, true); /* a wake-up that it is given is lost with it */
    if ((size == 4 ? *(const uint32_t *)word : *(const uint64_t *)word) == old)
        end_turn(WAITING, ns, locate(word, size));
}

bool pyfence_os_wake(const void *word, unsigned size, bool all)
{
    uint64_t place = locate(word, size);

    opaque_step(CALLER, true);
    for (struct process *each = world->processes + world->started; each >= world->processes; each--)
        if (place && each->word == place && each->state == WAITING) {
            each->word = 0;
            each->until = world->now;
            if (!all)
                break;
        }
    return true;
}

/* Nobody else runs meanwhile, so further polls would only repeat the first. */
int __wrap_pyfence_spin_until(pyfence_poll poll, void *context, pyfence_timer *timer)
{
    (void)timer;
    return poll(context);
}
