/* What each thread is doing, as far as shared memory is concerned. */
#ifndef PYFENCE_REORDER_THREADS_H
#define PYFENCE_REORDER_THREADS_H

#include <pthread.h>

#include "step.h"

/* What a thread runs. All but FOLLOWED may order memory unseen, so they begin and end with a
 * flush. */
enum mode {
    FOLLOWED, /* Python, and C that makes only plain accesses */
    WAITING,  /* a call that is given no memory, such as a lock's */
    OPAQUE,   /* any other: the mappings are open, for the kernel cannot fault as a thread does */
};

enum atomic { NO_ATOMIC, ATOMIC_LOAD, ATOMIC_WRITE };
enum { DEEPEST = 1024 };

typedef struct {
    uint64_t generation;
    enum mode mode;
    enum atomic atomic; /* the method of pyfence's atomics that it is in */
    site at;
    unsigned char *detour;
    size_t depth;
    struct {
        enum mode mode;
        site at;
    } callers[DEEPEST];
} thread;

/* The thread that ran last. */
extern thread *threads_latest;

bool threads_set_up(void);

/* Guards all the state of this process. */
void threads_lock(void);
void threads_unlock(void);

/* The calling thread, if it has had an event since threads_forget(). A signal handler may ask. */
thread *thread_known(void);
/* The same, but makes it known. Returns NULL if memory is short. */
thread *thread_self(void);
void threads_forget(void);

/* These two need the lock. */
void thread_take_turn(thread *self);
void thread_switch_locked(thread *self, enum mode mode);

/* Ends the step, and goes on in `mode`. */
void thread_switch(thread *self, enum mode mode);
void thread_fence(int effects);

#endif
