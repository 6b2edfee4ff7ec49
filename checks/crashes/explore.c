/* Usage: PROGRAM, to list the scenarios, or PROGRAM SCENARIO [SABOTAGE [CHOICE=VALUE ...]].
 *
 * SABOTAGE is "", a name in sabotage.c, or the number of a site to take away. With choices it makes
 * that one run. Otherwise it makes all, up to the first that fails, and prints how many had each
 * kind of fault. PYFENCE_DIR must name a folder for it alone.
 */
#define _GNU_SOURCE
#include <ctype.h>
#include <ftw.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "world.h"

enum { MOST_SCENARIOS = 128 };

struct world *world;
const char *sabotage = "";
int pyfence_mutant = -1;

static struct {
    const char *name;
    void (*run)(void);
} scenarios[MOST_SCENARIOS];
static int count;

/* A run repeats the values of the last, up to one that has been raised. The rest are 0. */
static struct choice {
    unsigned char value, count;
} *choices;

void add_scenario(const char *name, void (*run)(void))
{
    scenarios[count].name = name;
    scenarios[count++].run = run;
}

void *notebook(uint64_t size)
{
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

void fail(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    if (!world->failure[0])
        vsnprintf(world->failure, sizeof world->failure, format, arguments);
    va_end(arguments);
    _exit(1);
}

void expect(int64_t found, int64_t wanted, const char *call, const char *file, int line)
{
    if (found != wanted)
        fail("%s:%d: %s gave %lld, not %lld", file, line, call, (long long)found,
             (long long)wanted);
}

int choose(int options)
{
    struct choice *choice = &choices[world->made++];

    REQUIRE(world->made < MOST_CHOICES);
    if (choice->count && choice->count != options)
        fail("the run did not repeat the one before");
    choice->count = (unsigned char)options;
    return choice->value;
}

static bool next_choices(void)
{
    for (int i = world->made; i-- > 0; choices[i] = (struct choice){0, 0})
        if (++choices[i].value < choices[i].count)
            return true;
    return false;
}

static int remove_file(const char *path, const struct stat *status, int kind, struct FTW *where)
{
    (void)status, (void)kind;
    return where->level ? remove(path) : 0;
}

static bool passes(void (*scenario)(void))
{
    static const char *const faults[] = {"not touched", "stopped", "killed",
                                         "killed with two stores swapped"};
    pid_t first;
    int status;

    memset(world, 0, sizeof *world);
    if ((first = fork()) == 0)
        run_as_first_process(scenario);
    waitpid(first, &status, 0);
    nftw(getenv("PYFENCE_DIR"), remove_file, 2, FTW_PHYS | FTW_DEPTH);
    if (status == 0)
        return true;
    printf("%s\n", world->failure[0] ? world->failure : strsignal(WTERMSIG(status)));
    printf("the victim was %s before %p\nchoices:", faults[world->fault], world->place);
    for (int i = 0; i < world->made; i++)
        if (choices[i].value)
            printf(" %d=%d", i, choices[i].value);
    printf("\n");
    return false;
}

int main(int argc, char **argv)
{
    int runs[KILL_REORDERED + 1] = {0}, chosen = 0;

    if (argc == 1) {
        for (int i = 0; i < count; i++)
            puts(scenarios[i].name);
        return 0;
    }
    while (chosen < count && strcmp(scenarios[chosen].name, argv[1]) != 0)
        chosen++;
    if (chosen == count || !getenv("PYFENCE_DIR"))
        return 2;
    world = notebook(sizeof *world);
    choices = notebook(MOST_CHOICES * sizeof *choices);
    if (argc > 2 && isdigit(*(sabotage = argv[2])))
        pyfence_mutant = atoi(sabotage);
    for (int i = 3, index, value; i < argc && sscanf(argv[i], "%d=%d", &index, &value) == 2; i++)
        choices[index].value = (unsigned char)value;
    do {
        if (!passes(scenarios[chosen].run))
            return 1;
        runs[world->fault]++;
    } while (argc <= 3 && next_choices());
    printf("%d stopped, %d killed, %d reordered\n", runs[STOP], runs[KILL], runs[KILL_REORDERED]);
    return 0;
}
