#include "direct.h"

#include "handoff/mbarrier_private.h"

enum { ARRIVE, WAIT, WAIT_PARITY, TEST_WAIT, ARRIVE_AND_WAIT };

/* `status` is that of a first look, taken with the GIL held. */
static int keep_waiting(Handle *handle, int status, unsigned token, int64_t patience)
{
    if (status == PYFENCE_TIMEOUT && patience > 0) {
        PyThreadState *thread = PyEval_SaveThread();

        status = pyfence_mbarrier_keep_waiting(handle->state, token, patience);
        PyEval_RestoreThread(thread);
    }
    return status;
}

static int wait_for(Handle *handle, PyObject *token, int64_t patience)
{
    uint64_t parity;
    int status = PYFENCE_INVALID;

    if (patience >= 0 && unsigned_of(token, &parity) && parity <= 1 && enter(handle)) {
        status = pyfence_mbarrier_wait(handle->state, (unsigned)parity, 0);
        status = keep_waiting(handle, status, (unsigned)parity, patience);
        leave(handle);
    }
    return status;
}

static PyObject *arrive(PARAMETERS)
{
    Handle *handle = (Handle *)self;
    PyObject *given;
    uint64_t count = 1;
    unsigned token = 0;
    int status = PYFENCE_INVALID;

    if (optional(args, nargs, kwnames, 0, known.count, &given) &&
        (!given || unsigned_of(given, &count)) && count <= UINT32_MAX && enter(handle)) {
        status = pyfence_mbarrier_arrive(handle->state, (uint32_t)count, &token);
        leave(handle);
    }
    return status == PYFENCE_OK ? PyLong_FromLong((long)token)
                                : decline(&mbarrier_calls[ARRIVE], ARGUMENTS);
}

static PyObject *wait_as(const Hot *hot, PARAMETERS)
{
    PyObject *timeout;
    int status = optional(args, nargs, kwnames, 1, known.timeout, &timeout)
                     ? wait_for((Handle *)self, args[0], patience_of(timeout))
                     : PYFENCE_INVALID;

    if (status == PYFENCE_TIMEOUT)
        return PyObject_CallMethod(self, "_keep_waiting", "OO", args[0],
                                   timeout ? timeout : Py_None);
    return status == PYFENCE_OK ? Py_NewRef(Py_None) : decline(hot, ARGUMENTS);
}

static PyObject *wait_token(PARAMETERS)
{
    return wait_as(&mbarrier_calls[WAIT], ARGUMENTS);
}

static PyObject *wait_parity(PARAMETERS)
{
    return wait_as(&mbarrier_calls[WAIT_PARITY], ARGUMENTS);
}

static PyObject *test_wait(PARAMETERS)
{
    int status = nargs == 1 && !kwnames ? wait_for((Handle *)self, args[0], 0) : PYFENCE_INVALID;

    if (status == PYFENCE_OK || status == PYFENCE_TIMEOUT)
        return Py_NewRef(status == PYFENCE_OK ? Py_True : Py_False);
    return decline(&mbarrier_calls[TEST_WAIT], ARGUMENTS);
}

static PyObject *arrive_and_wait(PARAMETERS)
{
    Handle *handle = (Handle *)self;
    PyObject *timeout, *result;
    int64_t patience;
    unsigned token = 2; /* until it has arrived */
    int status;

    if (!optional(args, nargs, kwnames, 0, known.timeout, &timeout) ||
        (patience = patience_of(timeout)) < 0 || !enter(handle))
        return decline(&mbarrier_calls[ARRIVE_AND_WAIT], ARGUMENTS);
    status = pyfence_mbarrier_arrive_and_wait(handle->state, &token, 0);
    status = keep_waiting(handle, status, token, patience);
    leave(handle);
    if (status == PYFENCE_OK)
        Py_RETURN_NONE;
    if (token == 2)
        return decline(&mbarrier_calls[ARRIVE_AND_WAIT], ARGUMENTS);
    result = PyObject_CallMethod(self, "_keep_waiting", "IO", token, timeout ? timeout : Py_None);
    if (!result)
        note_on_error("token", (Py_ssize_t)token);
    return result;
}

Hot mbarrier_calls[] = {
    HOT("arrive", arrive),
    HOT("wait", wait_token),
    HOT("wait_parity", wait_parity),
    HOT("test_wait", test_wait),
    HOT("arrive_and_wait", arrive_and_wait),
    HOT(NULL, NULL),
};
