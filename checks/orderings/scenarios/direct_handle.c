/* Opening a handle, and counting the calls that use it. */
#include "free_threaded.h"

#undef PyArg_ParseTuple
#define PyArg_ParseTuple(args, format, state, length, scalar, writable, type, shape) \
    ((void)(args), (void)(shape), *(state) = *(length) = *(scalar) = *(writable) = 1)
#undef Py_SIZE
#define Py_SIZE(shape) 0
#define PyBool_FromLong(value) ((PyObject *)(uintptr_t)(value))

#include "direct/handle.c"

struct Known known = {.idle = OPEN};
static Handle handle;

static void open_it(void)
{
    bind((PyObject *)&handle, NULL);
}

static void call_directly(void)
{
    REQUIRE(enter(&handle) && handle.length == 1);
    leave(&handle);
}

static void call_through_cffi(void)
{
    REQUIRE(count_call(&handle) && handle.length == 1);
    leave(&handle);
}

static void close_it(void)
{
    refuse_calls((PyObject *)&handle, NULL);
    REQUIRE(!in_use((PyObject *)&handle, NULL));
    handle.state = NULL;
}

void scenarios(void)
{
    scenario_in_turn(open_it, call_directly);
    scenario_in_turn(call_directly, close_it);
    scenario_in_turn(open_it, call_through_cffi);
}
