/* Events on Python 3.11, which has no sys.monitoring. Its profiler misses every callable but the
 * built-in functions, so this traces opcodes, and reads what is called from the frame's stack. The
 * layouts are those of Include/internal/pycore_frame.h; later Pythons never come here. */
#include "events.h"

#include <dlfcn.h>

typedef struct {
    PyObject *function, *globals, *builtins, *locals, *code, *frame;
    void *previous;
    const uint16_t *instruction;
    int stack_top;
    bool is_entry;
    char owner;
    PyObject *stack[];
} interpreter_frame;

typedef struct {
    PyObject_HEAD PyObject *back;
    interpreter_frame *state;
    PyObject *trace;
    int line;
    char traces_lines, traces_opcodes;
} frame_object;

enum { ON_CALL = 0, ON_LINE = 2, ON_RETURN = 3, ON_OPCODE = 7 };
enum { CALL = 171, CALL_ADAPTIVE = 22, CALL_PY_WITH_DEFAULTS = 24 };
enum { CALL_FUNCTION_EX = 142, WITH_EXCEPT_START = 49 };

typedef int tracer(PyObject *, frame_object *, int, PyObject *);

static void before_opcode(thread *self, const interpreter_frame *frame)
{
    int opcode = *frame->instruction & 0xFF, count = *frame->instruction >> 8;
    PyObject *const *top = frame->stack + frame->stack_top;

    if (opcode == CALL || (opcode >= CALL_ADAPTIVE && opcode <= CALL_PY_WITH_DEFAULTS)) {
        /* A method and its object, or NULL and a callable; then the arguments. */
        top -= count;
        event_call(self, top[-2] ? top[-2] : top[-1], count ? *top : NULL);
    } else if (opcode == CALL_FUNCTION_EX) {
        event_call(self, top[-2 - (count & 1)], NULL);
    } else if (opcode == WITH_EXCEPT_START) {
        event_call(self, top[-4], NULL);
    } else {
        event_step(self);
    }
}

static int trace(PyObject *unused, frame_object *frame, int what, PyObject *argument)
{
    thread *self = event_begin();

    frame->traces_opcodes = self && what != ON_RETURN;
    if (!self)
        ;
    else if (what == ON_OPCODE)
        before_opcode(self, frame->state);
    else if (what == ON_LINE)
        event_line(self, frame->state->code, frame->line);
    else if (what == ON_CALL)
        event_enter(self);
    else if (what == ON_RETURN)
        event_leave(self);
    return PyErr_Occurred() ? -1 : 0;
}

/* The stable ABI has none of these functions. */
void trace_this_thread(bool on)
{
    void (*set)(tracer *, PyObject *) = dlsym(RTLD_DEFAULT, "PyEval_SetTrace");

    set(on ? trace : NULL, NULL);
}

void trace_all_threads(void)
{
    PyThreadState *(*first)(PyInterpreterState *) =
        dlsym(RTLD_DEFAULT, "PyInterpreterState_ThreadHead");
    PyThreadState *(*next)(PyThreadState *) = dlsym(RTLD_DEFAULT, "PyThreadState_Next");
    int (*set)(PyThreadState *, tracer *, PyObject *) = dlsym(RTLD_DEFAULT, "_PyEval_SetTrace");

    for (PyThreadState *each = first(PyInterpreterState_Get()); each; each = next(each))
        if (set(each, trace, NULL) < 0)
            return;
}
