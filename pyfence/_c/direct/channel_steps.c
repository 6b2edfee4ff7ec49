#include "channel_steps.h"

PyObject *select_module, *select_name, *no_time;

bool read_timeout(PyObject *timeout, int64_t *ns)
{
    uint64_t whole;
    double seconds;

    if (timeout == no_time)
        seconds = 0;
    else if (PyFloat_CheckExact(timeout))
        seconds = PyFloat_AsDouble(timeout);
    else if (unsigned_of(timeout, &whole))
        seconds = (double)whole;
    else
        return false;
    if (!(seconds >= 0))
        return false;
    *ns = seconds < 1e9 ? (int64_t)(seconds * 1e9) : PYFENCE_FOREVER;
    return true;
}

/* False where a library such as gevent has replaced select(): the twin waits through that. */
static bool may_block(void)
{
    PyObject *select = PyObject_GetAttr(select_module, select_name);
    bool built_in = select && PyCFunction_Check(select);

    if (!select)
        PyErr_Clear();
    Py_XDECREF(select);
    return built_in;
}

int serve_signals(Call *call)
{
    bool raised;

    leave(call->handle);
    raised = PyErr_CheckSignals() < 0;
    call->entered = enter(call->handle);
    if (raised && call->entered)
        pyfence_channel_abandon(call->handle->state, call->use, &call->wait);
    return raised ? RAISED : call->entered ? PYFENCE_OK : DECLINE;
}

int make_steps(Call *call, Step *step, void *arguments)
{
    int status, served = PYFENCE_OK;

    if (call->wait.timeout_ns && !may_block())
        return DECLINE;
    do {
        PyThreadState *thread = PyEval_SaveThread();

        status = step(call->handle->state, arguments, &call->wait);
        call->error = status == PYFENCE_SYSTEM ? errno : 0;
        PyEval_RestoreThread(thread);
        /* A receiver takes its message afterwards, so that Ctrl-C loses none. */
        if (status == PYFENCE_AGAIN || (status == PYFENCE_OK && call->use == PYFENCE_RECEIVES))
            served = serve_signals(call);
    } while (status == PYFENCE_AGAIN && served == PYFENCE_OK);
    return served == PYFENCE_OK ? status : served;
}

PyObject *refuse(PyObject *self, int status, uint64_t use, PyObject *timeout, int error)
{
    return PyObject_CallMethod(self, "_fail", "iiOi", status, (int)use, timeout ? timeout : Py_None,
                               status == PYFENCE_SYSTEM ? error : 0);
}

PyObject *fail(const Call *call, int status, const Hot *hot, PARAMETERS)
{
    if (status == RAISED)
        return NULL;
    if (status == DECLINE)
        return decline(hot, ARGUMENTS);
    return refuse(self, status, call->use, call->timeout, call->error);
}

_Static_assert(sizeof(pyfence_channel_view) <= sizeof(Pin), "a view must fit in a pin");
