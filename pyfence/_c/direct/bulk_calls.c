/* add_at() and its kin, for a contiguous buffer of flat indexes, and one value or one for each. */
#include "direct.h"

#include <string.h>

#include "../bulk.h"
#include "../scalars.h"

/* So many updates let other threads run. */
enum { LONG_BULK = 4096 };

typedef struct {
    Buffer view;
    uint64_t count;
    int64_t stride;
    pyfence_bulk_number number;
} Holder;

static int scalar_of(const Py_buffer *view)
{
    const char *code = view->format ? view->format : "B";
    int rank = (view->itemsize > 1) + (view->itemsize > 2) + (view->itemsize > 4);

    if (!code[0] || code[1] || view->itemsize != 1 << rank)
        return -1;
    if (strchr("fd", *code))
        return rank < 2 ? -1 : f32 + rank - 2;
    return strchr("BHILQ", *code) ? u8 + rank : strchr("bhilq", *code) ? i8 + rank : -1;
}

/* Call let_go() on the holder's view afterwards, whatever this returns. */
static bool hold(PyObject *object, Holder *holder, pyfence_bulk_operand *operand)
{
    const Py_buffer *exported = &holder->view.exported;
    int overflow = 0;

    operand->ndim = 1;
    operand->shape = &holder->count;
    operand->strides = &holder->stride;
    operand->data = (const char *)&holder->number;
    operand->scalar = PyFloat_CheckExact(object) ? f64 : i64;
    if (PyFloat_CheckExact(object)) {
        holder->number.f = PyFloat_AsDouble(object);
    } else if (PyLong_CheckExact(object)) {
        holder->number.i = PyLong_AsLongLongAndOverflow(object, &overflow);
    } else {
        if (!PyObject_CheckBuffer(object) || !acquire_buffer(object, &holder->view, false) ||
            (operand->scalar = scalar_of(exported)) < 0)
            return false;
        operand->data = holder->view.buf;
        holder->count = (uint64_t)(exported->len / exported->itemsize);
        holder->stride = exported->ndim ? exported->itemsize : 0;
    }
    return !overflow;
}

static bool overlaps(const Handle *handle, const Buffer *view)
{
    const uint64_t size =
        1u << (handle->scalar >= f32 ? handle->scalar - f32 + 2 : handle->scalar % 4);
    const uintptr_t items = (uintptr_t)handle->state, other = (uintptr_t)view->buf;

    return other < items + handle->length * size && items < other + (size_t)view->len;
}

static bool usual(const Handle *handle, const pyfence_bulk *bulk, const Holder *indexes,
                  const Holder *values)
{
    const bool one_each = indexes->view.exported.ndim == 1 && values->view.exported.ndim == 1 &&
                          values->count == indexes->count;

    if (handle->scalar >= f32 ? bulk->operation >= PYFENCE_BULK_AND : bulk->values.scalar >= f32)
        return false;
    return handle->writable && bulk->order >= 0 && bulk->indexes->scalar < f32 && indexes->stride &&
           indexes->count - 1 < PYFENCE_BULK_PART && (!values->stride || one_each) &&
           !overlaps(handle, &indexes->view) && !overlaps(handle, &values->view);
}

static bool apply(const Handle *handle, pyfence_bulk *bulk, uint64_t count)
{
    PyThreadState *thread = count < LONG_BULK ? NULL : PyEval_SaveThread();
    bool done;

    bulk->items = handle->state;
    bulk->scalar = handle->scalar;
    bulk->ndim = 1;
    bulk->shape = &handle->length;
    done = pyfence_bulk_apply(bulk, 0, count);
    if (thread)
        PyEval_RestoreThread(thread);
    return done;
}

static PyObject *call(int operation, PARAMETERS)
{
    Handle *handle = (Handle *)self;
    Holder indexes = {0}, values = {0};
    pyfence_bulk_operand flat;
    pyfence_bulk bulk = {0};
    bool done = false;
    PyObject *order;

    bulk.operation = operation;
    bulk.indexes = &flat;
    if (!hooked() && optional(args, nargs, kwnames, 2, known.order, &order) &&
        hold(args[0], &indexes, &flat) && hold(args[1], &values, &bulk.values) && enter(handle)) {
        bulk.order = order_of(order);
        if (usual(handle, &bulk, &indexes, &values)) {
            values.count = indexes.count;
            done = apply(handle, &bulk, indexes.count);
        }
        leave(handle);
    }
    let_go(&indexes.view);
    let_go(&values.view);
    if (done)
        Py_RETURN_NONE;
    if (bulk.has_updated) /* the twin would make those updates again */
        return PyErr_Format(PyExc_IndexError,
                            "an index or value went out of range during the call; pass a copy");
    return decline(&bulk_calls[operation], ARGUMENTS);
}

/* In the order of PYFENCE_BULK_*. */
#define OPERATIONS(X) \
    X(add_at, ADD)    \
    X(min_at, MIN)    \
    X(max_at, MAX)    \
    X(and_at, AND)    \
    X(or_at, OR)      \
    X(xor_at, XOR)

#define DEFINE(name, operation)                           \
    static PyObject *name(PARAMETERS)                     \
    {                                                     \
        return call(PYFENCE_BULK_##operation, ARGUMENTS); \
    }
OPERATIONS(DEFINE)

#define ENTRY(name, operation) HOT(#name, name),
Hot bulk_calls[] = {OPERATIONS(ENTRY) HOT(NULL, NULL)};
