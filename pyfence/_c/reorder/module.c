/* pyfence._reordering, the native half of `pyfence reorder`. pyfence/_reordering.pyi describes it.
 */
#include "events.h"

#include <dlfcn.h>

#include "faults.h"

static PyObject *followed; /* the arguments of each add(), by the id of the first */

static PyObject *done(void)
{
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static board *opened(PyObject *path)
{
    board *it = board_open(PyBytes_AsString(path));

    if (!it)
        PyErr_SetFromErrnoWithFilenameObject(PyExc_OSError, path);
    return it;
}

static PyObject *join(PyObject *module, PyObject *args)
{
    PyObject *path;
    const char *modules;
    board *it;

    if (weak_board)
        return PyErr_Format(PyExc_RuntimeError, "this process has joined a run already");
    if (!PyArg_ParseTuple(args, "SyOOOOO", &path, &modules, &events_kind_of, &events_file_of,
                          &events_stop, &events_check_threads, &events_order) ||
        !events_set_up() || !(it = opened(path)))
        return NULL;
    Py_INCREF(args); /* it keeps those five */
    weak_join(it);
    faults_set_up(&PyLong_Type, modules);
    return threads_set_up() ? done() : PyErr_NoMemory();
}

static PyObject *text_number(PyObject *module, PyObject *args)
{
    const char *chars;
    int is_notice = false;
    uint32_t number;

    if (!PyArg_ParseTuple(args, "y|p", &chars, &is_notice))
        return NULL;
    number = board_text(weak_board, chars);
    weak_board->texts[number].is_notice |= is_notice;
    return PyLong_FromLong(number);
}

/* It is a weak reference's callback, in C so that Ctrl-C cannot cut it short. */
static PyObject *drop(PyObject *module, PyObject *reference)
{
    PyObject *key = PyLong_FromVoidPtr(reference);
    PyObject *entry = key ? PyDict_GetItem(followed, key) : NULL;

    if (entry) {
        threads_lock();
        step_end();
        mappings_remove((uintptr_t)PyLong_AsVoidPtr(PyTuple_GetItem(entry, 1)));
        weak_flush();
        threads_unlock();
        PyDict_DelItem(followed, key);
    }
    Py_XDECREF(key);
    return done();
}

static PyObject *add(PyObject *module, PyObject *args)
{
    unsigned long long start, size, device, inode, offset;
    PyObject *reference, *key;
    int writable, added = false;
    unsigned notice;
    thread *self;

    if (!PyArg_ParseTuple(args, "OKKKKKpI", &reference, &start, &size, &device, &inode, &offset,
                          &writable, &notice) ||
        !(key = PyLong_FromVoidPtr(reference)))
        return NULL;
    if (PyDict_SetItem(followed, key, args) == 0) {
        threads_lock();
        if (!mappings_count)
            threads_forget();
        if ((self = thread_self())) {
            thread_switch_locked(self, OPAQUE); /* until its next event */
            added =
                mappings_add(&(mapping){start, size, mix(device, inode), offset, writable, notice});
        }
        threads_unlock();
        if (!added)
            PyDict_DelItem(followed, key);
    }
    Py_DECREF(key);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(added);
}

static PyObject *is_builtin(PyObject *module, PyObject *type)
{
    return PyBool_FromLong(faults_is_plain(type));
}

static PyObject *expect_set_up(PyObject *module, PyObject *unused)
{
    events_expect_set_up();
    return done();
}

static PyObject *set_trace(PyObject *module, PyObject *args)
{
    int on, everywhere = false;

    if (!PyArg_ParseTuple(args, "p|p", &on, &everywhere))
        return NULL;
    if (everywhere)
        trace_all_threads();
    else
        trace_this_thread(on);
    return done();
}

/* The callbacks of sys.monitoring. Each gets a code object and a place in it first. */
#define CALLBACK(name, least, action)                                                \
    static PyObject *name(PyObject *module, PyObject *const *args, Py_ssize_t count) \
    {                                                                                \
        thread *self = count >= least ? event_begin() : NULL;                        \
                                                                                     \
        if (self)                                                                    \
            action;                                                                  \
        return done();                                                               \
    }
CALLBACK(on_line, 2, event_line(self, args[0], (int)PyLong_AsLong(args[1])))
CALLBACK(on_jump, 2, event_step(self))
CALLBACK(on_call, 4, event_call(self, args[2], args[3]))
CALLBACK(on_enter, 2, event_enter(self))
CALLBACK(on_leave, 2, event_leave(self))
CALLBACK(on_raise, 2, event_raise(self))

static PyObject *call_load(PyObject *method, PyObject *args, PyObject *keywords)
{
    return event_atomic(method, ATOMIC_LOAD, args, keywords);
}

static PyObject *call_write(PyObject *method, PyObject *args, PyObject *keywords)
{
    return event_atomic(method, ATOMIC_WRITE, args, keywords);
}

#define FUNCTION(name, flags) {#name, (PyCFunction)(void (*)(void))name, flags, NULL}

static PyObject *atomic(PyObject *module, PyObject *args)
{
    static PyMethodDef calls[] = {FUNCTION(call_load, METH_VARARGS | METH_KEYWORDS),
                                  FUNCTION(call_write, METH_VARARGS | METH_KEYWORDS)};
    PyObject *method, *function, *(*as_method)(PyObject *);
    int writes;

    if (!PyArg_ParseTuple(args, "Op", &method, &writes) ||
        !(function = PyCFunction_NewEx(&calls[writes], method,
                                       PyDict_GetItemString(PyModule_GetDict(module), "__name__"))))
        return NULL;
    as_method = dlsym(RTLD_DEFAULT, "PyInstanceMethod_New"); /* not in the stable ABI */
    method = as_method(function);
    Py_DECREF(function);
    return method;
}

static bool append(PyObject *list, PyObject *item)
{
    bool appended = item && PyList_Append(list, item) == 0;

    Py_XDECREF(item);
    return appended;
}

static PyObject *results(PyObject *module, PyObject *path)
{
    board *it = PyBytes_AsString(path) ? opened(path) : NULL;
    PyObject *misses = it ? PyList_New(0) : NULL, *notices = misses ? PyList_New(0) : NULL;
    unsigned long long stores = 0, loads = 0, stale = 0;
    bool ok = notices;
    PyObject *all = NULL;

    for (int slot = 0; ok && slot < SLOTS; slot++) {
        stores += it->counts[slot].stores;
        loads += it->counts[slot].loads;
        stale += it->counts[slot].stale;
    }
    for (int i = 0; ok && i < MISSES; i++) {
        const miss *each = &it->misses[i];

        if (each->count)
            ok = append(misses,
                        Py_BuildValue("KIKIyIIyI", each->last, each->cause, each->count,
                                      each->writer, it->texts[each->stored.file].chars,
                                      each->stored.line, each->reader,
                                      it->texts[each->loaded.file].chars, each->loaded.line));
    }
    for (int i = 1; ok && i < TEXTS; i++)
        if (it->texts[i].is_notice)
            ok = append(notices, PyBytes_FromString(it->texts[i].chars));
    if (ok)
        all = Py_BuildValue("KKKOO", stores, loads, stale, misses, notices);
    Py_XDECREF(misses);
    Py_XDECREF(notices);
    if (it)
        board_close(it);
    return all;
}

static PyMethodDef functions[] = {
    FUNCTION(join, METH_VARARGS),         FUNCTION(text_number, METH_VARARGS),
    FUNCTION(add, METH_VARARGS),          FUNCTION(drop, METH_O),
    FUNCTION(expect_set_up, METH_NOARGS), FUNCTION(set_trace, METH_VARARGS),
    FUNCTION(on_line, METH_FASTCALL),     FUNCTION(on_jump, METH_FASTCALL),
    FUNCTION(on_call, METH_FASTCALL),     FUNCTION(on_enter, METH_FASTCALL),
    FUNCTION(on_leave, METH_FASTCALL),    FUNCTION(on_raise, METH_FASTCALL),
    FUNCTION(atomic, METH_VARARGS),       FUNCTION(results, METH_O),
    FUNCTION(is_builtin, METH_O),         {NULL, NULL, 0, NULL},
};

PyMODINIT_FUNC PyInit__reordering(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "pyfence._reordering", NULL, -1,
                                     functions};
    PyObject *module = (followed = PyDict_New()) ? PyModule_Create(&definition) : NULL;

    if (module && PyModule_AddObjectRef(module, "followed", followed) < 0)
        Py_CLEAR(module);
    return module;
}
