/* Usage: PROGRAM N, where N numbers the ordering to take away, or is -1 for none. */
#include "scenario.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "atomics.h"

enum { MOST_THREADS = 16, MOST_FILES = 32, LARGEST_FILE = 16 << 20 };

int pyfence_mutant;

void scenario_fail(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
    _Exit(1);
}

void scenario_reach(uint32_t *step, uint32_t value)
{
    pyfence_atomic_u32_store(step, value, PYFENCE_RELAXED);
}

void scenario_await(const uint32_t *step, uint32_t value)
{
    while (pyfence_atomic_u32_load(step, PYFENCE_RELAXED) < value)
        sched_yield();
}

static void *enter(void *function)
{
    (*(void (**)(void))function)();
    return NULL;
}

void scenario_together(void (*const *threads)(void))
{
    pthread_t started[MOST_THREADS];
    int count;

    for (count = 0; threads[count]; count++) {
        REQUIRE(count < MOST_THREADS);
        REQUIRE(pthread_create(&started[count], NULL, enter, (void *)&threads[count]) == 0);
    }
    while (count > 0)
        pthread_join(started[--count], NULL);
}

static void (*earlier)(void), (*later)(void);
static uint32_t turn;
static int note;

static void note_and_act(void)
{
    note++;
    earlier();
    scenario_reach(&turn, 1);
}

static void act_and_read_the_note(void)
{
    scenario_await(&turn, 1);
    later();
    REQUIRE(note > 0);
}

void scenario_in_turn(void (*first)(void), void (*second)(void))
{
    earlier = first, later = second, turn = 0;
    TOGETHER(note_and_act, act_and_read_the_note);
}

/* Each file is mapped once, whole, when the main thread makes it. */
void *__wrap_pyfence_file_map(int file, uint64_t offset, uint64_t size)
{
    static struct {
        ino_t inode;
        char *memory;
    } files[MOST_FILES];
    struct stat status;
    int i = 0;

    REQUIRE(fstat(file, &status) == 0 && offset + size <= LARGEST_FILE);
    while (files[i].memory && files[i].inode != status.st_ino)
        REQUIRE(++i < MOST_FILES);
    if (!files[i].memory) {
        files[i].inode = status.st_ino;
        files[i].memory = mmap(NULL, LARGEST_FILE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    }
    return files[i].memory + offset;
}

void __wrap_pyfence_file_unmap(void *memory, uint64_t size)
{
    (void)memory, (void)size;
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    pyfence_mutant = atoi(argv[1]);
    scenarios();
    return 0;
}
