#include "direct.h"

#include <float.h>

#include "../scalars.h"

#define OPERATIONS(X, T)   \
    X(T, load)             \
    X(T, store)            \
    X(T, compare_exchange) \
    X(T, exchange)         \
    X(T, fetch_min)        \
    X(T, fetch_max)        \
    X(T, fetch_add)        \
    X(T, fetch_sub)        \
    X(T, fetch_and)        \
    X(T, fetch_or)         \
    X(T, fetch_xor)

#define OPERATION(T, name) OP_##name,
enum { OPERATIONS(OPERATION, any) };

#define OPERANDS(op) ((op) == OP_load ? 0 : (op) == OP_compare_exchange ? 2 : 1)

/* CPython keeps one object for each small int, in an array, so the address tells the value. */
enum { LEAST_SMALL = -5, MOST_SMALL = 256, SMALL_SIZE = 4 * sizeof(void *) };

void find_small_ints(void)
{
    uintptr_t span = 0;

    for (long value = LEAST_SMALL; value <= MOST_SMALL; value++, span += SMALL_SIZE) {
        uintptr_t at = (uintptr_t)PyLong_FromLong(value); /* never let go */

        if (!span)
            known.small_ints = at;
        if (!at || at != known.small_ints + span)
            return;
    }
    known.small_span = span;
}

PYFENCE_HOT bool is_small(PyObject *argument, long long *number)
{
    uintptr_t offset = (uintptr_t)argument - known.small_ints;

    *number = (long long)(offset / SMALL_SIZE) + LEAST_SMALL;
    return offset < known.small_span;
}

/* Reads an integer that a long long can hold. */
PYFENCE_HOT bool signed_of(PyObject *argument, long long *number)
{
    int overflow;

    if (is_small(argument, number))
        return true;
    if (!PyLong_CheckExact(argument) && !plain_number(argument))
        return false;
    *number = PyLong_AsLongLongAndOverflow(argument, &overflow);
    if (*number != -1 || !(overflow || PyErr_Occurred()))
        return true;
    PyErr_Clear();
    return false;
}

/* From fetch_add on, an operand of either sign wraps. */
PYFENCE_HOT bool fits(long long number, int op, int bits, bool is_signed)
{
    if (number < 0 && !is_signed && op < OP_fetch_add)
        return false;
    bits -= is_signed && op < OP_fetch_add;
    return bits >= 63 || (number >= -(1LL << bits) && number < 1LL << bits);
}

PYFENCE_HOT bool integer_of(PyObject *argument, int op, int bits, bool is_signed, uint64_t *value)
{
    long long number;

    if (!signed_of(argument, &number))
        return bits == 64 && !is_signed && unsigned_of(argument, value);
    *value = (uint64_t)number;
    return fits(number, op, bits, is_signed);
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

/* The pair that compare_exchange returns. It takes the reference to `seen`.
 *
 * Making and freeing a tuple costs as much as the rest of the call, so the last one is filled again
 * if the program has let go of it, as zip() does. From 3.14 on a tuple keeps its hash, which the
 * stable ABI cannot reset.
 */
PYFENCE_HOT PyObject *outcome(bool swapped, PyObject *seen)
{
    PyObject *pair;
#ifndef Py_GIL_DISABLED
    static PyObject *last[2];

    if ((pair = last[swapped]) && Py_REFCNT(pair) == 1 && seen) {
        PyTuple_SetItem(pair, 1, seen);
        return Py_NewRef(pair);
    }
#endif
    pair = seen ? PyTuple_Pack(2, swapped ? Py_True : Py_False, seen) : NULL;
    Py_XDECREF(seen);
#ifndef Py_GIL_DISABLED
    if (pair && Py_Version < 0x030E0000) {
        Py_XDECREF(last[swapped]);
        last[swapped] = Py_NewRef(pair);
    }
#endif
    return pair;
}

/* After a swap an integer word was seen to hold `expected`, whose object can be returned. */
#define IS_INT(expected, type) ((type)0.5 == 0 && PyLong_CheckExact(expected))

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
        *result = *swapped && IS_INT(args[0], type) ? Py_NewRef(args[0]) : box(first);            \
        return true;                                                                              \
        UPDATE(T, exchange, box)                                                                  \
        UPDATE(T, fetch_min, box)                                                                 \
        UPDATE(T, fetch_max, box)                                                                 \
        UPDATE(T, fetch_add, box)                                                                 \
        UPDATE(T, fetch_sub, box)

#define INTEGER_CASES(T, type, box) \
    COMMON(T, type, box)            \
    UPDATE(T, fetch_and, box)       \
    UPDATE(T, fetch_or, box)        \
    UPDATE(T, fetch_xor, box)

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
            INTEGER_CASES(T, type, BOX_##is_signed)                                  \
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

PYFENCE_HOT bool allowed(int op, const Handle *handle, int order)
{
    if (order < 0 || (op != OP_load && !handle->writable))
        return false;
    return op > OP_store || (order != PYFENCE_ACQ_REL &&
                             order != (op == OP_load ? PYFENCE_RELEASE : PYFENCE_ACQUIRE));
}

/* `op` is a constant in each caller, which leaves one jump on the type. */
PYFENCE_HOT bool apply(int op, const Handle *handle, uint64_t index, PyObject *const *args,
                       int order, PyObject **result, bool *swapped)
{
    if (!allowed(op, handle, order))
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

#define DEFINE(T, name)                            \
    PYFENCE_COLD PyObject *any_##name(PARAMETERS)  \
    {                                              \
        return call(OP_##name, false, ARGUMENTS);  \
    }                                              \
    static PyObject *array_call_##name(PARAMETERS) \
    {                                              \
        return call(OP_##name, true, ARGUMENTS);   \
    }
OPERATIONS(DEFINE, any)

#define ATOMIC_ENTRY(T, name) HOT(#name, any_##name),
#define ARRAY_ENTRY(T, name) HOT(#name, array_call_##name),
Hot atomic_calls[] = {OPERATIONS(ATOMIC_ENTRY, any) HOT(NULL, NULL)};
Hot array_calls[] = {OPERATIONS(ARRAY_ENTRY, any) HOT(NULL, NULL)};

/* Each integer class has methods of its own for the usual call, with plain ints and no keyword.
 * That runs no Python code, so while it has the GIL nothing can close the handle, and it need not
 * be counted. It leaves all else to any_*(). */

PYFENCE_HOT bool plain_int_of(PyObject *argument, int op, int bits, bool is_signed, uint64_t *value)
{
    long long number;

    if (!is_small(argument, &number)) {
        if (PYFENCE_RARELY(!PyLong_CheckExact(argument)))
            return false;
        if (!is_signed && op < OP_fetch_add) { /* the cheapest conversion, if no sign is allowed */
            if (PYFENCE_RARELY((*value = PyLong_AsSize_t(argument)) == SIZE_MAX)) {
                PyErr_Clear();
                return false;
            }
            return *value <= UINT64_MAX >> (64 - bits);
        }
        if (PYFENCE_RARELY(!signed_of(argument, &number)))
            return false;
    }
    *value = (uint64_t)number;
    return fits(number, op, bits, is_signed);
}

#define APPLY(T, type, is_signed)                                                              \
    PYFENCE_HOT bool apply_##T(int op, const Handle *handle, PyObject *const *args, int order, \
                               PyObject **result, bool *swapped)                               \
    {                                                                                          \
        uint64_t operands[2] = {0, 0};                                                         \
        type *word, first;                                                                     \
        for (int i = 0; i < OPERANDS(op); i++)                                                 \
            if (PYFENCE_RARELY(                                                                \
                    !plain_int_of(args[i], op, 8 * sizeof(type), is_signed, &operands[i])))    \
                return false;                                                                  \
        if (PYFENCE_RARELY(!needs_no_count(handle) || handle->scalar != T ||                   \
                           !allowed(op, handle, order)))                                       \
            return false;                                                                      \
        word = handle->state, first = (type)operands[0];                                       \
        switch (op) {                                                                          \
            INTEGER_CASES(T, type, BOX_##is_signed)                                            \
        }                                                                                      \
        return false;                                                                          \
    }
INTEGERS(APPLY)

#define FINISH(T, name, count, order)                                                          \
    if (PYFENCE_RARELY(!apply_##T(OP_##name, (Handle *)self, args, order, &result, &swapped))) \
        return any_##name(self, args, count, NULL);                                            \
    return OP_##name == OP_compare_exchange ? outcome(swapped, result) : result

/* A call with an order is a function of its own, so that one without saves no registers for it. */
#define TYPED(T, name)                                      \
    PYFENCE_COLD PyObject *ordered_##T##_##name(PARAMETERS) \
    {                                                       \
        const int count = OPERANDS(OP_##name);              \
        PyObject *result = NULL;                            \
        bool swapped = false;                               \
        if (PYFENCE_RARELY(kwnames || nargs != count + 1))  \
            return any_##name(ARGUMENTS);                   \
        FINISH(T, name, count + 1, order_of(args[count]));  \
    }                                                       \
    static PyObject *call_##T##_##name(PARAMETERS)          \
    {                                                       \
        const int count = OPERANDS(OP_##name);              \
        PyObject *result = NULL;                            \
        bool swapped = false;                               \
        if (PYFENCE_RARELY(kwnames || nargs != count))      \
            return ordered_##T##_##name(ARGUMENTS);         \
        FINISH(T, name, count, order_of(NULL));             \
    }
#define TYPED_ENTRY(T, name) HOT(#name, call_##T##_##name),

#define TYPED_CALLS(T, type, is_signed) \
    OPERATIONS(TYPED, T)                \
    Hot T##_calls[] = {OPERATIONS(TYPED_ENTRY, T) HOT(NULL, NULL)};
INTEGERS(TYPED_CALLS)
