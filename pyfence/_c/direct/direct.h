/* pyfence._direct: C fast paths for the hot calls.
 *
 * Each has a Python twin that works through cffi. A fast path handles the usual arguments and
 * success, and declines everything else to its twin before it has changed anything. So checks and
 * errors are written once, and the two backends behave alike.
 */
#ifndef PYFENCE_DIRECT_H
#define PYFENCE_DIRECT_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "atomics.h"
#include "handoff/copy.h"
#include "status.h"

/* A copy this long lets other threads run. */
#define LONG_COPY (256 * 1024)

/* Statuses of our own: leave this call to the twin; a Python exception is set. */
enum { DECLINE = -1, RAISED = -2 };

/* A tuple index into an array with more axes is declined. */
enum { MOST_AXES = 4 };

/* The base of the Python classes. */
typedef struct {
    PyObject ob_base;
    void *state;      /* the C handle or the word; valid between enter() and leave() */
    uint64_t users;   /* OPEN, ONE_USER for each call in flight, and known.forks as it was then */
    uint64_t length;  /* atomics: how many words. FIFOs: the longest message */
    uint8_t scalar;   /* atomics: which type */
    uint8_t writable; /* atomics. Channels: a message is for one receiver, who may write to it */
    uint8_t ndim;     /* atomics */
    struct Block *reservations; /* the open ones, newest first */
    uint64_t shape[MOST_AXES];  /* atomics */
} Handle;

enum { OPEN = 1, ONE_USER = 2 };
#define ONE_FORK (UINT64_C(1) << 32)

/* A fast path and its twin. A group of them ends with an empty one. */
typedef struct {
    PyMethodDef method;
    PyObject *twin, *doc;
    PyObject *owner; /* the class that it is a method of */
} Hot;

#define PARAMETERS PyObject *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames
#define ARGUMENTS self, args, nargs, kwnames
#define HOT(name, function) \
    {{name, (PyCFunction)(void (*)(void))function, METH_FASTCALL | METH_KEYWORDS, NULL}, 0, 0, 0}

extern Hot fence_calls[], atomic_calls[], array_calls[], bulk_calls[], fifo_calls[],
    mbarrier_calls[], signal_calls[], sync_calls[], channel_send_calls[], channel_receive_calls[];
extern Hot u8_calls[], u16_calls[], u32_calls[], u64_calls[], i8_calls[], i16_calls[], i32_calls[],
    i64_calls[];

/* Objects that fast paths recognise by identity. */
extern struct Known {
    PyObject *orders[PYFENCE_SEQ_CST + 1];
    PyObject *order, *timeout, *block, *op, *set, *add, *count, *obj, *base, *dtype, *numpy;
    const PyGetSetDef *view_obj;      /* memoryview.obj without a look-up, or NULL */
    uintptr_t small_ints, small_span; /* where CPython's small ints lie; 0 bytes if unknown */
    int64_t recheck_ns;
    uint64_t forks; /* ONE_FORK for each fork that led to this process */
    uint64_t idle;  /* the `users` of an open handle with no call in flight; if `hooked`, of none */
    uint32_t hooked; /* while the model checker runs, every call is declined */
} known;

PyObject *decline(const Hot *hot, PARAMETERS);

/* Gives the current exception an attribute. This is not left to Python, where a Ctrl-C already
 * pending is raised before any `try` is entered. */
void note_on_error(const char *name, Py_ssize_t value);

/* Finds the optional last argument, which follows `required` positional ones. It may come by
 * position or by `name`, and is NULL if absent. False for any other shape of call. */
PYFENCE_HOT bool optional(PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames,
                          Py_ssize_t required, PyObject *name, PyObject **last)
{
    *last = NULL;
    if (!kwnames && nargs == required)
        return true;
    if (kwnames
            ? nargs != required || PyTuple_Size(kwnames) != 1 || PyTuple_GetItem(kwnames, 0) != name
            : nargs != required + 1)
        return false;
    *last = args[required];
    return true;
}

/* The PYFENCE_* order of an optional argument, or -1. */
PYFENCE_HOT int order_of(PyObject *argument)
{
    if (!argument)
        return PYFENCE_SEQ_CST;
    return argument == known.orders[PYFENCE_ACQUIRE]   ? PYFENCE_ACQUIRE
           : argument == known.orders[PYFENCE_RELEASE] ? PYFENCE_RELEASE
           : argument == known.orders[PYFENCE_SEQ_CST] ? PYFENCE_SEQ_CST
           : argument == known.orders[PYFENCE_RELAXED] ? PYFENCE_RELAXED
           : argument == known.orders[PYFENCE_ACQ_REL] ? PYFENCE_ACQ_REL
                                                       : -1;
}

/* An int, a bool or a real scalar of numpy's, whose conversion runs no Python code. No Order. */
bool plain_number(PyObject *object);

/* Reads an int from 0 to 2^64 - 1. */
bool unsigned_of(PyObject *argument, uint64_t *value);

/* How long a fast path may wait before it declines, or -1 for an unusual timeout. The twin then
 * waits for the whole timeout, so this is a small part of it. */
int64_t patience_for(PyObject *timeout);

PYFENCE_HOT int64_t patience_of(PyObject *timeout)
{
    return !timeout || timeout == Py_None ? known.recheck_ns : patience_for(timeout);
}

/* A bytes object for the caller to fill. */
PyObject *blank_bytes(uint64_t size);

/* A caller's bytes, which no other thread can move or unmap until let_go(). */
typedef struct {
    void *buf;
    Py_ssize_t len;
    Py_buffer exported;
    Py_buffer foundation; /* what a numpy array was made from, which numpy may not hold */
} Buffer;

/* Gets a C-contiguous buffer, or returns false with no exception set. */
bool acquire_buffer(PyObject *object, Buffer *view, bool writable);

PYFENCE_HOT bool readable(PyObject *object, Buffer *view)
{
    if (!PyBytes_CheckExact(object))
        return acquire_buffer(object, view, false);
    view->buf = PyBytes_AsString(object);
    view->len = Py_SIZE(object);
    view->exported.obj = NULL;
    return true;
}

PYFENCE_HOT void let_go(Buffer *view)
{
    if (view->exported.obj) {
        PyBuffer_Release(&view->exported);
        if (view->foundation.obj)
            PyBuffer_Release(&view->foundation);
    }
}

PYFENCE_HOT bool hooked(void)
{
    return pyfence_atomic_u32_load(&known.hooked, PYFENCE_RELAXED);
}

bool enter_in_full(Handle *handle);

/* Makes close() wait until leave(). False if the call must be declined.
 *
 * No Python code may run in between, since a close() in it would wait for itself. So check no
 * signals there, and make no container: on Python 3.11 that may start the garbage collector.
 */
PYFENCE_HOT bool enter(Handle *handle)
{
#ifdef Py_GIL_DISABLED
    uint64_t idle = pyfence_atomic_u64_load(&known.idle, PYFENCE_RELAXED);

    /* Pairs with the release in bind(). */
    if (pyfence_atomic_u64_compare_exchange(&handle->users, &idle, idle + ONE_USER,
                                            PYFENCE_ACQUIRE))
        return true;
#else
    if (handle->users == known.idle) {
        handle->users += ONE_USER;
        return true;
    }
#endif
    return enter_in_full(handle);
}

/* Whether a call that neither runs Python code nor lets go of the GIL may do without enter(). */
PYFENCE_HOT bool needs_no_count(const Handle *handle)
{
#ifdef Py_GIL_DISABLED
    (void)handle;
    return false;
#else
    return handle->users == known.idle;
#endif
}

PYFENCE_HOT void leave(Handle *handle)
{
#ifdef Py_GIL_DISABLED
    /* Pairs with the acquire in in_use(). */
    pyfence_atomic_u64_fetch_sub(&handle->users, ONE_USER, PYFENCE_RELEASE);
#else
    handle->users -= ONE_USER;
#endif
}

PYFENCE_HOT bool still_open(const Handle *handle)
{
    return pyfence_atomic_u64_load(&handle->users, PYFENCE_RELAXED) & OPEN;
}

/* Raises the class's error for a closed handle. Returns NULL. */
PyObject *raise_closed(Handle *handle);

void find_small_ints(void);
PyObject *make_handle_type(void);

#endif
