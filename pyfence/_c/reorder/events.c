#include "events.h"

#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "faults.h"

#ifndef sigev_notify_thread_id /* before glibc 2.41 */
#define sigev_notify_thread_id _sigev_un._tid
#endif

/* Events slow Python down severalfold. So once it has had its allowance of them with no access,
 * the main thread runs a while without them, as it does in an opaque call. The allowance is large
 * enough for the set-up that comes before the first accesses. */
enum { AT_START = 6000000, FOR_SET_UP = 2000000, AT_LEAST = 60000, COST_OF_AN_OPEN = 200 };
enum { PAUSE_NS = 4000000, CACHED = 4096 };

/* The objects' first fields, which every CPython has had. */
typedef struct {
    PyObject_HEAD void *function; /* a method's function, or a built-in's PyMethodDef */
    PyObject *self;
} bound;

typedef struct {
    void *key;
    PyObject *keep; /* so that the key stays taken; if it can be, a weak reference */
    long value;
} entry;

PyObject *events_kind_of, *events_file_of, *events_stop, *events_check_threads, *events_order;
static PyObject *function_type, *method_type, *on_death;
static entry caches[2 * CACHED], *const kinds = caches, *const files = caches + CACHED;
static void *new_of_any_type;
static int64_t allowance = AT_START;
static uint64_t followed;

/* Keeping a class alive would keep its module's objects from being finalised. */
static PyObject *forget(PyObject *unused, PyObject *reference)
{
    for (entry *it = caches; it < caches + 2 * CACHED; it++)
        if (it->keep == reference)
            it->key = NULL;
    Py_RETURN_NONE;
}

bool events_set_up(void)
{
    static PyMethodDef definition = {"forget", forget, METH_O, NULL};
    PyObject *types = PyImport_ImportModule("types");
    PyObject *new =
        types ? PyObject_GetAttrString((PyObject *)&PyBaseObject_Type, "__new__") : NULL;

    if (new && (function_type = PyObject_GetAttrString(types, "FunctionType"))) {
        method_type = PyObject_GetAttrString(types, "MethodType");
        new_of_any_type = ((bound *)new)->function;
    }
    Py_XDECREF(types);
    Py_XDECREF(new);
    return method_type && (on_death = PyCFunction_New(&definition, NULL));
}

/* Calls a function of pyfence/_reorder that returns a number. If it fails, as near the recursion
 * limit, the program must not notice; but Ctrl-C is the program's. */
static long ask(PyObject *function, PyObject *argument, long otherwise)
{
    PyObject *result =
        PyErr_Occurred() ? NULL : PyObject_CallFunctionObjArgs(function, argument, NULL);
    long answer = result ? PyLong_AsLong(result) : otherwise;

    if (!result && PyErr_ExceptionMatches(PyExc_RecursionError))
        PyErr_Clear();
    Py_XDECREF(result);
    return answer;
}

static long cached(entry *table, void *key, PyObject *keep, PyObject *function, PyObject *argument)
{
    entry *it = &table[(uintptr_t)key * 0x9e3779b97f4a7c15 >> 52];
    PyObject *dropped;
    long value;

    if (it->key == key)
        return it->value;
    if ((value = ask(function, argument, -1)) < 0)
        return -1;
    if (keep && Py_TYPE(keep) != &PyMethodDescr_Type && Py_TYPE(keep) != &PyWrapperDescr_Type) {
        if (!(keep = PyWeakref_NewRef(keep, on_death)))
            return -1;
    } else {
        Py_XINCREF(keep);
    }
    dropped = it->keep;
    *it = (entry){key, keep, value};
    Py_XDECREF(dropped);
    return value;
}

static long kind_of(PyObject *callable)
{
    PyObject *type;

    while ((type = (PyObject *)Py_TYPE(callable)) == method_type)
        callable = ((bound *)callable)->function;
    if (type == function_type)
        return CALL_PLAIN;
    if (PyCFunction_Check(callable)) {
        bound *builtin = (bound *)callable;

        if (builtin->function != new_of_any_type)
            return cached(kinds, builtin->function, NULL, events_kind_of, callable);
        callable = builtin->self;
    }
    if (PyType_Check(callable) || type == (PyObject *)&PyMethodDescr_Type ||
        type == (PyObject *)&PyWrapperDescr_Type)
        return cached(kinds, callable, callable, events_kind_of, callable);
    return cached(kinds, (char *)type + 1, type, events_kind_of, callable);
}

/* Of a memory order, whose values are C11's. Anything else stands for the default. */
static int effects_of(PyObject *order)
{
    switch (order && (PyObject *)Py_TYPE(order) == events_order ? PyLong_AsLong(order) : -1) {
    case __ATOMIC_RELAXED:
        return 0;
    case __ATOMIC_ACQUIRE:
        return ACQUIRES;
    case __ATOMIC_RELEASE:
        return RELEASES;
    case __ATOMIC_ACQ_REL:
        return ACQUIRES | RELEASES;
    }
    return ACQUIRES | RELEASES | FULL;
}

static void check_new_threads(void)
{
    static nlink_t known;
    struct stat threads;

    if (stat("/proc/self/task", &threads) == 0 && threads.st_nlink != known) {
        known = threads.st_nlink;
        ask(events_check_threads, NULL, 0);
    }
}

static void go_on_in(thread *self, enum mode mode)
{
    if (mode == FOLLOWED && self->mode == FOLLOWED && !step_begun && threads_latest == self)
        return;
    if (self->mode == OPAQUE && mode != OPAQUE) {
        faults_claim(); /* the call may have been faulthandler.enable() */
        check_new_threads();
        allowance -= COST_OF_AN_OPEN * (int64_t)mappings_count;
    }
    thread_switch(self, mode);
    weak_pace();
}

/* The timer counts this thread's own time, so its signal does not interrupt a wait. */
static bool set_timer(void)
{
    static timer_t timer;
    static pid_t owner;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGURG};

    event.sigev_notify_thread_id = getpid();
    if (owner != getpid() && timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer) != 0)
        return false;
    owner = getpid();
    return timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = PAUSE_NS}, NULL) == 0;
}

static bool pause_events(thread *self)
{
    if (self->atomic || syscall(SYS_gettid) != getpid() || !ask(events_stop, Py_True, false))
        return false;
    go_on_in(self, OPAQUE);
    self->depth = 0;
    if (!set_timer())
        raise(SIGURG);
    return true;
}

static void allow(int64_t events)
{
    allowance = allowance > events ? allowance : events;
}

thread *event_begin(void)
{
    thread *self;

    if (!mappings_count) {
        ask(events_stop, Py_False, false);
        return NULL;
    }
    if (!(self = thread_known())) {
        if (!(self = thread_self())) {
            PyErr_SetString(PyExc_MemoryError, "pyfence reorder cannot map executable memory");
            return NULL;
        }
        go_on_in(self, OPAQUE); /* what called the running code is not known */
    }
    if (followed != faults_followed) {
        followed = faults_followed;
        allow(AT_LEAST);
    }
    if (--allowance > 0)
        return self;
    allow(AT_LEAST);
    return pause_events(self) ? NULL : self;
}

void events_expect_set_up(void)
{
    allow(FOR_SET_UP);
}

void event_step(thread *self)
{
    go_on_in(self, FOLLOWED);
}

void event_line(thread *self, PyObject *code, int line)
{
    long file = cached(files, code, code, events_file_of, code);

    event_step(self);
    if (file > 0)
        self->at = (site){(uint32_t)file, (uint32_t)line};
}

void event_call(thread *self, PyObject *callable, PyObject *first_argument)
{
    long kind = kind_of(callable);

    if (kind == CALL_OWN && self->atomic)
        kind = CALL_PLAIN;
    if (kind == CALL_DEFERS) { /* map(file.write, views) will call with no event */
        if (first_argument && PyCallable_Check(first_argument) &&
            kind_of(first_argument) > CALL_WAITS && pause_events(self))
            return;
        kind = CALL_PLAIN;
    }
    if (kind < 0 || kind > CALL_FENCE) {
        if (step_begun)
            event_step(self);
        weak_linger();
        go_on_in(self, kind == CALL_WAITS ? WAITING : OPAQUE);
        return;
    }
    event_step(self);
    if (kind != CALL_PLAIN)
        thread_fence(kind == CALL_FENCE ? effects_of(first_argument) : (int)kind);
}

/* Native code may call back into Python, and goes on afterwards. */
void event_enter(thread *self)
{
    if (self->depth < DEEPEST) {
        self->callers[self->depth].mode = self->mode;
        self->callers[self->depth].at = self->at;
    }
    self->depth++;
    event_step(self);
}

void event_leave(thread *self)
{
    if (!self->depth || --self->depth >= DEEPEST) {
        go_on_in(self, OPAQUE); /* the caller is not known */
        return;
    }
    go_on_in(self, self->callers[self->depth].mode);
    self->at = self->callers[self->depth].at;
}

/* sys.monitoring does not tell of the __exit__ that an exception calls, which may release a lock.
 */
void event_raise(thread *self)
{
    go_on_in(self, WAITING);
}

PyObject *event_atomic(PyObject *method, enum atomic kind, PyObject *args, PyObject *keywords)
{
    thread *self = mappings_count ? thread_known() : NULL;
    Py_ssize_t count = PyTuple_Size(args);
    PyObject *order = keywords ? PyDict_GetItemString(keywords, "order") : NULL, *result;
    enum atomic outer;
    int effects;

    if (!self || self->mode != FOLLOWED || !count)
        return PyObject_Call(method, args, keywords);
    effects = effects_of(order ? order : PyTuple_GetItem(args, count - 1));
    event_step(self);
    if (effects & RELEASES)
        thread_fence(effects & FULL ? effects : RELEASES);
    outer = self->atomic;
    self->atomic = kind;
    result = PyObject_Call(method, args, keywords);
    self->atomic = outer;
    if (self->mode == FOLLOWED)
        event_step(self);
    if (effects & ACQUIRES)
        thread_fence(effects & FULL ? effects : ACQUIRES);
    return result;
}
