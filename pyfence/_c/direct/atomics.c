#include "direct.h"

#include <float.h>

#include "../scalars.h"

#define OPERATIONS(X)   \
    X(load)             \
    X(store)            \
    X(compare_exchange) \
    X(exchange)         \
    X(fetch_min)        \
    X(fetch_max)        \
    X(fetch_add)        \
    X(fetch_sub)        \
    X(fetch_and)        \
    X(fetch_or)         \
    X(fetch_xor)

#define OPERATION(name) OP_##name,
enum { OPERATIONS(OPERATION) };

#define OPERANDS(op) ((op) == OP_load ? 0 : (op) == OP_compare_exchange ? 2 : 1)

/* A bool or a numpy scalar: its conversion runs no Python code, and it is not an Order. */
static bool plain_number(PyObject *argument)
{
    return !(PyType_GetFlags(Py_TYPE(argument)) & Py_TPFLAGS_HEAPTYPE);
}

/* Reads an integer that a long long can hold. */
PYFENCE_HOT bool signed_of(PyObject *argument, long long *number)
{
    int overflow;

    if (!PyLong_CheckExact(argument) && !plain_number(argument))
        return false;
    *number = PyLong_AsLongLongAndOverflow(argument, &overflow);
    if (*number != -1 || !(overflow || PyErr_Occurred()))
        return true;
    PyErr_Clear();
    return false;
}

/* From fetch_add on, an operand of either sign wraps. */
PYFENCE_HOT bool integer_of(PyObject *argument, int op, int bits, bool is_signed, uint64_t *value)
{
    long long number;

    if (!signed_of(argument, &number))
        return bits == 64 && !is_signed && unsigned_of(argument, value);
    *value = (uint64_t)number;
    if (number < 0 && !is_signed && op < OP_fetch_add)
        return false;
    bits -= is_signed && op < OP_fetch_add;
    return bits >= 63 || (number >= -(1LL << bits) && number < 1LL << bits);
}

PYFENCE_HOT bool float_of(PyObject *argument, int bits, double *value)
{
    if (!PyFloat_CheckExact(argument) && !plain_number(argument))
        return false;
    *value = PyFloat_AsDouble(argument);
    if (*value == -1 && PyErr_Occurred()) {
        PyErr_Clear();
        return false;
    }
    return bits == 64 || (*value >= -FLT_MAX && *value <= FLT_MAX);
}

PYFENCE_HOT PyObject *from_integer(uint64_t value, bool is_signed)
{
    return is_signed || value <= INT64_MAX ? PyLong_FromLongLong((long long)value)
                                           : PyLong_FromUnsignedLongLong(value);
}

static PyObject *outcome(bool swapped, PyObject *seen)
{
    PyObject *pair = seen ? PyTuple_Pack(2, swapped ? Py_True : Py_False, seen) : NULL;

    Py_XDECREF(seen);
    return pair;
}

#define UPDATE(T, name, box)                                            \
    case OP_##name:                                                     \
        *result = box(pyfence_atomic_##T##_##name(word, first, order)); \
        return true;

#define COMMON(T, type, box)                                                                      \
    case OP_load:                                                                                 \
        *result = box(pyfence_atomic_##T##_load(word, order));                                    \
        return true;                                                                              \
    case OP_store:                                                                                \
        pyfence_atomic_##T##_store(word, first, order);                                           \
        *result = Py_NewRef(Py_None);                                                             \
        return true;                                                                              \
    case OP_compare_exchange:                                                                     \
        *swapped = pyfence_atomic_##T##_compare_exchange(word, &first, (type)operands[1], order); \
        *result = box(first);                                                                     \
        return true;                                                                              \
        UPDATE(T, exchange, box)                                                                  \
        UPDATE(T, fetch_min, box)                                                                 \
        UPDATE(T, fetch_max, box)                                                                 \
        UPDATE(T, fetch_add, box)                                                                 \
        UPDATE(T, fetch_sub, box)

#define BOX_0(value) from_integer((uint64_t)(value), false)
#define BOX_1(value) from_integer((uint64_t)(value), true)

#define ON_INTEGER(T, type, is_signed)                                               \
    case T: {                                                                        \
        type *word = (type *)handle->state + index, first;                           \
        uint64_t operands[2] = {0, 0};                                               \
        for (int i = 0; i < OPERANDS(op); i++)                                       \
            if (!integer_of(args[i], op, 8 * sizeof(type), is_signed, &operands[i])) \
                return false;                                                        \
        first = (type)operands[0];                                                   \
        switch (op) {                                                                \
            COMMON(T, type, BOX_##is_signed)                                         \
            UPDATE(T, fetch_and, BOX_##is_signed)                                    \
            UPDATE(T, fetch_or, BOX_##is_signed)                                     \
            UPDATE(T, fetch_xor, BOX_##is_signed)                                    \
        }                                                                            \
        return false;                                                                \
    }

#define ON_FLOAT(T, type, is_signed)                                \
    case T: {                                                       \
        type *word = (type *)handle->state + index, first;          \
        double operands[2] = {0, 0};                                \
        for (int i = 0; i < OPERANDS(op); i++)                      \
            if (!float_of(args[i], 8 * sizeof(type), &operands[i])) \
                return false;                                       \
        first = (type)operands[0];                                  \
        switch (op) {                                               \
            COMMON(T, type, PyFloat_FromDouble)                     \
        }                                                           \
        return false;                                               \
    }

/* `op` is a constant in each caller, which leaves one jump on the type. */
PYFENCE_HOT bool apply(int op, const Handle *handle, uint64_t index, PyObject *const *args,
                       int order, PyObject **result, bool *swapped)
{
    if (order < 0 || (op != OP_load && !handle->writable))
        return false;
    if (op <= OP_store &&
        (order == PYFENCE_ACQ_REL || order == (op == OP_load ? PYFENCE_RELEASE : PYFENCE_ACQUIRE)))
        return false;
    switch (handle->scalar) { /* the usual counter, without the indirect jump */
        ON_INTEGER(u64, uint64_t, 0)
    }
    switch (handle->scalar) {
        INTEGERS(ON_INTEGER)
        FLOATS(ON_FLOAT)
    }
    return false;
}

/* Reads an index among `extent` items, which may count from the end. */
PYFENCE_HOT bool position_of(PyObject *argument, uint64_t extent, uint64_t *at)
{
    long long index;

    if (!signed_of(argument, &index))
        return false;
    *at = (uint64_t)index + (index < 0 ? extent : 0);
    return *at < extent;
}

static bool flatten(const Handle *handle, PyObject *tuple, uint64_t *at)
{
    if (handle->ndim > MOST_AXES || Py_SIZE(tuple) != handle->ndim)
        return false;
    for (int axis = 0; axis < handle->ndim; axis++) {
        uint64_t place;

        if (!position_of(PyTuple_GetItem(tuple, axis), handle->shape[axis], &place))
            return false;
        *at = *at * handle->shape[axis] + place;
    }
    return *at < handle->length;
}

PYFENCE_HOT PyObject *call(int op, bool indexed, PARAMETERS)
{
    Handle *handle = (Handle *)self;
    PyObject *order, *result = NULL;
    uint64_t at = 0;
    bool done = false, swapped = false;

    if (optional(args, nargs, kwnames, indexed + OPERANDS(op), known.order, &order) &&
        enter(handle)) {
        if (!indexed || (PyTuple_CheckExact(args[0]) ? flatten(handle, args[0], &at)
                                                     : position_of(args[0], handle->length, &at)))
            done = apply(op, handle, at, args + indexed, order_of(order), &result, &swapped);
        leave(handle);
    }
    if (done && op == OP_compare_exchange)
        return outcome(swapped, result);
    return done ? result : decline(indexed ? &array_calls[op] : &atomic_calls[op], ARGUMENTS);
}

#define DEFINE(name)                                \
    static PyObject *atomic_call_##name(PARAMETERS) \
    {                                               \
        return call(OP_##name, false, ARGUMENTS);   \
    }                                               \
    static PyObject *array_call_##name(PARAMETERS)  \
    {                                               \
        return call(OP_##name, true, ARGUMENTS);    \
    }
OPERATIONS(DEFINE)

#define ATOMIC_ENTRY(name) HOT(#name, atomic_call_##name),
#define ARRAY_ENTRY(name) HOT(#name, array_call_##name),
Hot atomic_calls[] = {OPERATIONS(ATOMIC_ENTRY) HOT(NULL, NULL)};
Hot array_calls[] = {OPERATIONS(ARRAY_ENTRY) HOT(NULL, NULL)};
