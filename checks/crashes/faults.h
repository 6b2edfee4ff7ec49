/* Runs a scenario once for each place at which its victim can be killed or stopped.
 *
 * The processes, files, locks and sockets are real. But one process runs at a time, until it waits,
 * and the clock is simulated. So a run repeats exactly, and waiting costs nothing.
 *
 * A victim may be stopped before each access to shared memory and each system call, killed after
 * each store and each such call, or killed after a store that a compiler could have moved before
 * the one that precedes it, with that one not made. Each run has one fault at most.
 */
#ifndef FAULTS_H
#define FAULTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MS INT64_C(1000000)
#define SECOND (1000 * MS)

/* Defines a scenario. It runs as process 0, which is never the victim. */
#define SCENARIO(name)                                             \
    static void name(void);                                        \
    __attribute__((constructor)) static void register_##name(void) \
    {                                                              \
        add_scenario(#name, name);                                 \
    }                                                              \
    static void name(void)

void add_scenario(const char *name, void (*run)(void));

#define REQUIRE(condition) \
    ((condition) ? (void)0 : fail("%s:%d: %s", __FILE__, __LINE__, #condition))
#define EXPECT(call, wanted) expect(call, wanted, #call, __FILE__, __LINE__)
#define OK(call) EXPECT(call, 0)

void fail(const char *format, ...) __attribute__((noreturn, format(printf, 1, 2)));
void expect(int64_t found, int64_t wanted, const char *call, const char *file, int line);

/* A number below `count`. The scenario is run with each. */
int choose(int count);

enum { MOST_PROCESSES = 8 };

/* Forks a process, and lets it run until it waits. Once `run` has returned it stays alive, so that
 * nothing is cleared up for it. */
int start(void (*run)(void));
int this_process(void);

/* The caller is the victim from here until `run` returns. */
void become_victim(void);
bool victim_was_killed(void);
bool victim_is_stopped(void);
bool was_stopped(int process);
void resume_victim(void);

/* Kill the caller or, from process 0, another, as part of setting the scene. */
void die(void) __attribute__((noreturn));
void kill_now(int process);

/* Has its `run` returned, or has it been killed? */
bool has_ended(int process);
bool was_killed(int process);

int64_t now(void);
void pass(int64_t ns);

/* Memory that all processes share, and the library does not. Ask before the first start(). */
void *notebook(uint64_t size);

/* The bytes of a file, from an offset on, that have memory. */
uint64_t memory_of(int file, uint64_t from);

/* The file system refuses to give more than it has given so far, and these bytes. */
void limit_memory(uint64_t more);

#endif
