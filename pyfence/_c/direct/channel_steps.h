/* What the fast paths of Connection, Broadcast and Queue share: timeouts, waits and errors.
 *
 * These stay in C for a whole wait, so that an idle waiter runs no Python. After that they cannot
 * decline, and have Python raise the error instead.
 */
#ifndef PYFENCE_CHANNEL_STEPS_H
#define PYFENCE_CHANNEL_STEPS_H

#include "views.h"

#include <errno.h>

#include "../channel_unpin.h"
#include "channel/channel_calls.h"

/* A batch holds the GIL, so it looks for signals at intervals. */
enum { BATCH = 4096 };

typedef struct {
    Handle *handle;
    PyObject *timeout; /* as it was given, or NULL */
    uint64_t use;
    bool entered;
    bool peeks; /* at a Latest's newest value, in place of receiving */
    int error;  /* errno, from a step */
    pyfence_channel_wait wait;
} Call;

extern PyObject *select_module, *select_name, *no_time;

/* How the timeout follows a call's `required` arguments. Each gives false for an unusual shape. */
PYFENCE_HOT bool next_timeout(PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames,
                              Py_ssize_t required, PyObject **timeout)
{
    return optional(args, nargs, kwnames, required, known.timeout, timeout);
}

/* Other optional arguments stand between. */
PYFENCE_HOT bool named_timeout(PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames,
                               Py_ssize_t required, PyObject **timeout)
{
    return nargs == required && next_timeout(args, nargs, kwnames, required, timeout);
}

/* `block` stands between. */
PYFENCE_HOT bool queue_timeout(PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames,
                               Py_ssize_t required, PyObject **timeout)
{
    if (nargs <= required)
        return named_timeout(args, nargs, kwnames, required, timeout);
    *timeout = no_time;
    if (args[required] == Py_False)
        return nargs == required + 1 && !kwnames;
    return args[required] == Py_True && next_timeout(args, nargs, kwnames, required + 1, timeout);
}

/* There is none, and the call does not wait. */
PYFENCE_HOT bool no_timeout(PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames,
                            Py_ssize_t required, PyObject **timeout)
{
    (void)args;
    *timeout = no_time;
    return nargs == required && !kwnames;
}

bool read_timeout(PyObject *timeout, int64_t *ns);

/* Enters the handle. False if the call must be declined. */
PYFENCE_HOT bool begin(Call *call, PyObject *self, uint64_t use, PyObject *timeout)
{
    *call = (Call){(Handle *)self, timeout, use, true, false, 0, {PYFENCE_FOREVER, 0, 0, 0}};
    if (timeout && timeout != Py_None && !read_timeout(timeout, &call->wait.timeout_ns))
        return false;
    return enter(call->handle);
}

PYFENCE_HOT int end(Call *call, int status)
{
    if (status == PYFENCE_SYSTEM && !call->error)
        call->error = errno;
    if (call->entered)
        leave(call->handle);
    return status;
}

/* Outside the handle, so that a handler can close it. It may give DECLINE or RAISED. */
int serve_signals(Call *call);

typedef int Step(pyfence_channel *channel, void *arguments, pyfence_channel_wait *wait);

/* Makes steps without the GIL until one settles the wait. It may give DECLINE or RAISED. */
int make_steps(Call *call, Step *step, void *arguments);

/* Raises the error for a status of the library's. Returns NULL. */
PyObject *refuse(PyObject *self, int status, uint64_t use, PyObject *timeout, int error);

/* What a fast path returns, after end(), for any status but PYFENCE_OK. */
PyObject *fail(const Call *call, int status, const Hot *hot, PARAMETERS);

#endif
