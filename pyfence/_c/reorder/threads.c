#define _GNU_SOURCE
#include "threads.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "x86.h"

thread *threads_latest;
static pthread_key_t key;
static uint64_t generation = 1;
static bool locked;

void threads_lock(void)
{
    while (__atomic_test_and_set(&locked, __ATOMIC_ACQUIRE))
        sched_yield();
}

void threads_unlock(void)
{
    __atomic_clear(&locked, __ATOMIC_RELEASE);
}

static void at_thread_exit(void *state)
{
    thread *self = state;

    if (self->generation == generation)
        thread_switch(self, FOLLOWED);
    __sync_bool_compare_and_swap(&threads_latest, self, NULL);
    munmap(self->detour, DETOUR_SIZE);
    free(self);
}

static void before_fork(void)
{
    threads_lock();
    step_end();
    weak_flush();
}

static void in_child(void)
{
    thread *self = thread_known();

    weak_join(weak_board);
    mappings_set_opens(self && self->mode == OPAQUE);
    threads_unlock();
}

bool threads_set_up(void)
{
    return pthread_key_create(&key, at_thread_exit) == 0 &&
           pthread_atfork(before_fork, threads_unlock, in_child) == 0;
}

thread *thread_known(void)
{
    thread *self = pthread_getspecific(key);

    return self && self->generation == generation ? self : NULL;
}

thread *thread_self(void)
{
    thread *self = pthread_getspecific(key);

    if (!self) {
        if (!(self = calloc(1, sizeof *self)))
            return NULL;
        self->detour = mmap(NULL, DETOUR_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (self->detour == MAP_FAILED || pthread_setspecific(key, self) != 0) {
            free(self);
            return NULL;
        }
    }
    if (self->generation != generation) {
        self->generation = generation;
        self->mode = FOLLOWED;
        self->depth = 0;
    }
    return self;
}

void threads_forget(void)
{
    generation++;
    mappings_set_opens(0);
}

static void fence(int effects)
{
    if (mappings_any_open())
        weak_unfollowed();
    weak_fence(effects);
}

/* Passing the GIL on is a release and an acquire. */
void thread_take_turn(thread *self)
{
    if (threads_latest != self) {
        threads_latest = self;
        step_commit();
        fence(RELEASES | ACQUIRES);
    }
}

void thread_switch_locked(thread *self, enum mode mode)
{
    thread_take_turn(self);
    step_end();
    if (mode == OPAQUE && self->mode != OPAQUE)
        mappings_open();
    if (mode != OPAQUE && self->mode == OPAQUE)
        mappings_close();
    if (mode != FOLLOWED || self->mode != FOLLOWED)
        weak_flush();
    self->mode = mode;
}

void thread_switch(thread *self, enum mode mode)
{
    threads_lock();
    thread_switch_locked(self, mode);
    threads_unlock();
}

void thread_fence(int effects)
{
    if (effects & RELEASES)
        weak_linger();
    threads_lock();
    fence(effects);
    threads_unlock();
}
