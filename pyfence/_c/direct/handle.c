/* The base class of handles: where their C state is, and how many calls are using it. */
#include "direct.h"

#ifdef HAVE_FORK
#include <pthread.h>
#endif

static PyObject *lease_name, *state_name;

static PyObject *bind(PyObject *self, PyObject *args)
{
    Handle *handle = (Handle *)self;
    unsigned long long state, length;
    unsigned char scalar;
    PyObject *shape;
    int writable;

    if (!PyArg_ParseTuple(args, "KKbpO!", &state, &length, &scalar, &writable, &PyTuple_Type,
                          &shape))
        return NULL;
    if (handle->state)
        return PyErr_Format(PyExc_RuntimeError, "the handle is bound already");
    handle->ndim = (uint8_t)Py_SIZE(shape);
    for (int axis = 0; axis < handle->ndim && axis < MOST_AXES; axis++)
        if (!unsigned_of(PyTuple_GetItem(shape, axis), &handle->shape[axis]))
            return PyErr_Format(PyExc_TypeError, "the shape must be of whole numbers");
    handle->state = (void *)(uintptr_t)state;
    handle->length = length;
    handle->scalar = scalar;
    handle->writable = (uint8_t)writable;
    /* Publishes the fields above. Pairs with the acquires in enter() and count_call(). */
    pyfence_atomic_u64_store(&handle->users, known.forks | OPEN, PYFENCE_RELEASE);
    Py_RETURN_NONE;
}

/* Calls that were in flight at a fork belong to threads that the child does not have. */
static uint64_t since_fork(uint64_t users)
{
    return (users ^ known.forks) < ONE_FORK ? users : known.forks | (users & OPEN);
}

/* False if the handle is closed. */
static bool count_call(Handle *handle)
{
#ifdef Py_GIL_DISABLED
    uint64_t users = pyfence_atomic_u64_load(&handle->users, PYFENCE_RELAXED);

    /* Pairs with the release in bind(). */
    while (users & OPEN)
        if (pyfence_atomic_u64_compare_exchange(&handle->users, &users,
                                                since_fork(users) + ONE_USER, PYFENCE_ACQUIRE))
            return true;
    return false;
#else
    if (!(handle->users & OPEN))
        return false;
    handle->users = since_fork(handle->users) + ONE_USER;
    return true;
#endif
}

static PyObject *refuse_calls(PyObject *self, PyObject *unused)
{
    (void)unused;
    pyfence_atomic_u64_fetch_and(&((Handle *)self)->users, ~(uint64_t)OPEN, PYFENCE_RELAXED);
    Py_RETURN_NONE;
}

static PyObject *in_use(PyObject *self, PyObject *unused)
{
    /* What the calls did comes before the memory is let go. Pairs with the release in leave(). */
    uint64_t users = pyfence_atomic_u64_load(&((Handle *)self)->users, PYFENCE_ACQUIRE);

    (void)unused;
    return PyBool_FromLong((uint32_t)since_fork(users) >= ONE_USER);
}

/* Calls a cffi function, with a tuple of arguments. Counting in Python would let Ctrl-C or a signal
 * handler come between the count and the call. */
static PyObject *counted(PyObject *self, PyObject *const *args, Py_ssize_t nargs)
{
    PyObject *result;

    if (nargs != 2 || !PyTuple_CheckExact(args[1]))
        return PyErr_Format(PyExc_TypeError, "pass a function and a tuple of its arguments");
    if (!count_call((Handle *)self))
        return raise_closed((Handle *)self);
    result = PyObject_Call(args[0], args[1], NULL);
    leave((Handle *)self);
    return result;
}

/* `self._leased().state`, which runs Python code only to raise or to tell the checker. */
static PyObject *leased_state(PyObject *self)
{
    PyObject *lease = hooked() ? NULL : PyObject_GetAttr(self, lease_name), *state;

    if (!lease || lease == Py_None) {
        Py_XDECREF(lease);
        PyErr_Clear();
        if (!(lease = PyObject_CallMethod(self, "_leased", NULL)))
            return NULL;
    }
    state = PyObject_GetAttr(lease, state_name);
    Py_DECREF(lease);
    return state;
}

/* Like counted(), with the state put before the arguments. */
static PyObject *call(PyObject *self, PyObject *const *args, Py_ssize_t nargs)
{
    PyObject *state, *all = NULL, *result = NULL;

    if (nargs < 1)
        return PyErr_Format(PyExc_TypeError, "pass a function and its arguments");
    if (!(state = leased_state(self)))
        return NULL;
    /* cffi's functions take one argument bare, and several as a tuple. */
    if (nargs > 1 && (all = PyTuple_New(nargs)))
        for (Py_ssize_t i = 0; i < nargs; i++)
            PyTuple_SetItem(all, i, Py_NewRef(i ? args[i] : state));
    if (all || nargs == 1) {
        if (count_call((Handle *)self)) {
            result = all ? PyObject_Call(args[0], all, NULL)
                         : PyObject_CallFunctionObjArgs(args[0], state, NULL);
            leave((Handle *)self);
        } else {
            raise_closed((Handle *)self);
        }
    }
    Py_XDECREF(all);
    Py_DECREF(state);
    return result;
}

/* Like call(), but the result becomes the first item of a list. Python looks for signals before it
 * stores what a call returns, so Ctrl-C would lose that. */
static PyObject *call_into(PyObject *self, PyObject *const *args, Py_ssize_t nargs)
{
    PyObject *result;

    if (nargs != 2)
        return PyErr_Format(PyExc_TypeError, "pass a list and a function");
    result = call(self, args + 1, 1);
    return result && PyList_SetItem(args[0], 0, result) == 0 ? Py_NewRef(Py_None) : NULL;
}

bool enter_in_full(Handle *handle)
{
    return !hooked() && count_call(handle);
}

PyObject *raise_closed(Handle *handle)
{
    PyObject *error = PyObject_CallMethod((PyObject *)handle, "_closed_error", NULL);

    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    return NULL;
}

static PyMethodDef methods[] = {
    {"_bind", bind, METH_VARARGS, NULL},
    {"_refuse_calls", refuse_calls, METH_NOARGS, NULL},
    {"_in_use", in_use, METH_NOARGS, NULL},
    {"_counted", (PyCFunction)(void (*)(void))counted, METH_FASTCALL, NULL},
    {"_call", (PyCFunction)(void (*)(void))call, METH_FASTCALL, NULL},
    {"_call_into", (PyCFunction)(void (*)(void))call_into, METH_FASTCALL, NULL},
    {NULL, NULL, 0, NULL},
};

#ifdef HAVE_FORK
static void count_fork(void)
{
    known.forks += ONE_FORK;
    known.idle += ONE_FORK;
}
#endif

PyObject *make_handle_type(void)
{
    PyType_Slot slots[] = {{Py_tp_methods, methods}, {0, NULL}};
    PyType_Spec spec = {"pyfence._direct.Base", sizeof(Handle), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};

    if (!(lease_name = PyUnicode_InternFromString("_lease")) ||
        !(state_name = PyUnicode_InternFromString("state")))
        return NULL;
#ifdef HAVE_FORK
    if (pthread_atfork(NULL, NULL, count_fork))
        return PyErr_NoMemory();
#endif
    return PyType_FromSpec(&spec);
}
