/* Locks, semaphores and events. A condition's handle stands for its lock. */
#include "direct.h"

#include "sync/kinds.h"
#include "sync/lock_private.h"
#include "sync/semaphore_private.h"

enum { ACQUIRE, RELEASE, ENTER, EXIT, SET, CLEAR, IS_SET, WAIT, IS_ZERO };

static bool is_lock(const pyfence_sync *sync)
{
    return sync->kind <= PYFENCE_KIND_RLOCK;
}

/* For a timeout that is not unusual. */
static bool nanoseconds_of(PyObject *timeout, int64_t *ns)
{
    double seconds;
    uint64_t whole;

    if (!timeout || timeout == Py_None)
        return *ns = PYFENCE_FOREVER, true;
    if (PyFloat_CheckExact(timeout))
        seconds = PyFloat_AsDouble(timeout);
    else if (unsigned_of(timeout, &whole))
        seconds = (double)whole;
    else
        return false;
    return seconds >= 0 && seconds < 1e9 && (*ns = (int64_t)(seconds * 1e9), true);
}

/* Makes a wait's first step, and leaves the handle. The rest, and errors, are Python's. */
PYFENCE_COLD PyObject *wait_and_leave(Handle *handle, uint64_t operation, int64_t timeout_ns)
{
    pyfence_sync_wait wait = pyfence_sync_wait_of(operation, timeout_ns);
    PyThreadState *thread = PyEval_SaveThread();

    pyfence_sync_step(handle->state, &wait);
    PyEval_RestoreThread(thread);
    leave(handle);
    if (wait.status == PYFENCE_SYSTEM) /* the twin tries again, since only cffi keeps errno */
        wait.status = PYFENCE_AGAIN;
    if (wait.status <= PYFENCE_TIMEOUT)
        return PyBool_FromLong(wait.status == PYFENCE_OK);
    return PyObject_CallMethod((PyObject *)handle, "_resume", "y#", (const char *)&wait,
                               (Py_ssize_t)sizeof wait);
}

PYFENCE_HOT PyObject *take_and_leave(Handle *handle, bool borrows, int64_t timeout_ns)
{
    pyfence_sync *sync = handle->state;

    if (is_lock(sync) ? pyfence_lock_try(sync) : pyfence_semaphore_try(sync, borrows)) {
        leave(handle);
        Py_RETURN_TRUE;
    }
    return wait_and_leave(handle,
                          is_lock(sync) ? PYFENCE_WAIT_LOCK
                          : borrows     ? PYFENCE_WAIT_BORROW
                                        : PYFENCE_WAIT_PERMIT,
                          timeout_ns);
}

static bool timeout_of_acquire(PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames,
                               int64_t *ns)
{
    Py_ssize_t named = kwnames ? PyTuple_Size(kwnames) : 0;
    PyObject *given[2] = {nargs > 0 ? args[0] : NULL, nargs > 1 ? args[1] : NULL};

    for (Py_ssize_t i = 0; i < named; i++) {
        PyObject *name = PyTuple_GetItem(kwnames, i);
        int which = name == known.timeout;

        if (given[which] || (!which && name != known.block))
            return false;
        given[which] = args[nargs + i];
    }
    if (given[0] == Py_False)
        return *ns = 0, nargs <= 2;
    return nargs <= 2 && (!given[0] || given[0] == Py_True) && nanoseconds_of(given[1], ns);
}

static PyObject *acquire(PARAMETERS)
{
    int64_t timeout_ns;

    if (!timeout_of_acquire(args, nargs, kwnames, &timeout_ns) || !enter((Handle *)self))
        return decline(&sync_calls[ACQUIRE], ARGUMENTS);
    return take_and_leave((Handle *)self, false, timeout_ns);
}

static PyObject *enter_block(PARAMETERS)
{
    if (nargs || kwnames || !enter((Handle *)self))
        return decline(&sync_calls[ENTER], ARGUMENTS);
    return take_and_leave((Handle *)self, true, PYFENCE_FOREVER);
}

static PyObject *release(PARAMETERS)
{
    Handle *handle = (Handle *)self;
    int status = DECLINE;

    if (!nargs && !kwnames && enter(handle)) {
        status = is_lock(handle->state) ? pyfence_lock_leave(handle->state)
                                        : pyfence_semaphore_release(handle->state);
        leave(handle);
    }
    return status == PYFENCE_OK ? Py_NewRef(Py_None) : decline(&sync_calls[RELEASE], ARGUMENTS);
}

static PyObject *exit_block(PARAMETERS)
{
    Handle *handle = (Handle *)self;
    int status = DECLINE;

    if (nargs == 3 && !kwnames && enter(handle)) {
        bool lock = is_lock(handle->state);

        status =
            lock ? pyfence_lock_leave(handle->state) : pyfence_semaphore_give_back(handle->state);
        leave(handle);
        if (!lock && status == PYFENCE_STATE) /* the permit is gone, so the twin would find none */
            return PyObject_CallMethod(self, "_refuse_permit", NULL);
    }
    return status == PYFENCE_OK ? Py_NewRef(Py_None) : decline(&sync_calls[EXIT], ARGUMENTS);
}

static PyObject *on_event(int which, PARAMETERS)
{
    Handle *handle = (Handle *)self;
    PyObject *result = Py_None;

    if (nargs || kwnames || !enter(handle))
        return decline(&sync_calls[which], ARGUMENTS);
    if (which == SET)
        pyfence_event_set(handle->state);
    else if (which == CLEAR)
        pyfence_event_clear(handle->state);
    else
        result = pyfence_event_is_set(handle->state) ? Py_True : Py_False;
    leave(handle);
    return Py_NewRef(result);
}

static PyObject *set(PARAMETERS)
{
    return on_event(SET, ARGUMENTS);
}

static PyObject *clear(PARAMETERS)
{
    return on_event(CLEAR, ARGUMENTS);
}

static PyObject *is_set(PARAMETERS)
{
    return on_event(IS_SET, ARGUMENTS);
}

static PyObject *wait_for_event(PARAMETERS)
{
    Handle *handle = (Handle *)self;
    PyObject *timeout;
    int64_t timeout_ns;

    if (!optional(args, nargs, kwnames, 0, known.timeout, &timeout) ||
        !nanoseconds_of(timeout, &timeout_ns) || !enter(handle))
        return decline(&sync_calls[WAIT], ARGUMENTS);
    if (!pyfence_event_is_set(handle->state))
        return wait_and_leave(handle, PYFENCE_WAIT_EVENT, timeout_ns);
    leave(handle);
    Py_RETURN_TRUE;
}

/* For the standard Queue.full(), which an executor asks twice for each task. Releasing the GIL
 * there would hand it to another of its threads. */
static PyObject *is_zero(PARAMETERS)
{
    pyfence_sync_state state;

    if (nargs || kwnames || !enter((Handle *)self))
        return decline(&sync_calls[IS_ZERO], ARGUMENTS);
    pyfence_sync_look(((Handle *)self)->state, false, &state);
    leave((Handle *)self);
    return PyBool_FromLong(!state.value);
}

Hot sync_calls[] = {
    HOT("acquire", acquire),
    HOT("release", release),
    HOT("__enter__", enter_block),
    HOT("__exit__", exit_block),
    HOT("set", set),
    HOT("clear", clear),
    HOT("is_set", is_set),
    HOT("wait", wait_for_event),
    HOT("_is_zero", is_zero),
    HOT(NULL, NULL),
};
