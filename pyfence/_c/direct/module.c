/* The module: it swaps fast paths in for Python functions. */
#include "direct.h"

#include "os/clock.h"
#include "views.h"

struct Known known = {.idle = OPEN};

static PyObject *base;

static const struct {
    const char *name;
    Hot *calls;
} groups[] = {
    {"fence", fence_calls},
    {"atomic", atomic_calls},
    {"u8", u8_calls},
    {"u16", u16_calls},
    {"u32", u32_calls},
    {"u64", u64_calls},
    {"i8", i8_calls},
    {"i16", i16_calls},
    {"i32", i32_calls},
    {"i64", i64_calls},
    {"array", array_calls},
    {"bulk", bulk_calls},
    {"fifo", fifo_calls},
    {"mbarrier", mbarrier_calls},
    {"signal", signal_calls},
    {"sync", sync_calls},
    {"channel send", channel_send_calls},
    {"channel receive", channel_receive_calls},
};

static Hot *find(const char *group, const char *name)
{
    for (size_t i = 0; i < sizeof groups / sizeof *groups; i++)
        if (strcmp(groups[i].name, group) == 0)
            for (Hot *hot = groups[i].calls; hot->method.ml_name; hot++)
                if (strcmp(hot->method.ml_name, name) == 0)
                    return hot;
    return NULL;
}

/* The descriptor is made for `owner` itself, not for the base, because the interpreter inlines a
 * method call only on the exact type. What an earlier call stored is kept alive, since functions
 * that it returned may still be running. */
static PyObject *fast_path(PyObject *module, PyObject *args)
{
    const char *group, *name;
    PyObject *twin, *doc, *owner, *package, *function;
    Hot *hot;

    if (!PyArg_ParseTuple(args, "ssOSO", &group, &name, &twin, &doc, &owner))
        return NULL;
    hot = find(group, name);
    if (!hot || (owner != Py_None && PyObject_IsSubclass(owner, base) != 1))
        return PyErr_Format(PyExc_LookupError, "no fast path %s in group %s", name, group);
    hot->twin = Py_NewRef(twin);
    hot->doc = Py_NewRef(doc);
    hot->method.ml_doc = PyBytes_AsString(doc);
    if (owner != Py_None) {
        hot->owner = Py_NewRef(owner);
        return PyDescr_NewMethod((PyTypeObject *)owner, &hot->method);
    }
    package = PyUnicode_FromString("pyfence");
    function = package ? PyCFunction_NewEx(&hot->method, module, package) : NULL;
    Py_XDECREF(package);
    return function;
}

static PyObject *configure(PyObject *module, PyObject *args)
{
    PyObject *orders[5];
    const int numbers[] = {PYFENCE_RELAXED, PYFENCE_ACQUIRE, PYFENCE_RELEASE, PYFENCE_ACQ_REL,
                           PYFENCE_SEQ_CST};
    long long recheck_ns;

    (void)module;
    if (!PyArg_ParseTuple(args, "(OOOOO)L", orders, orders + 1, orders + 2, orders + 3, orders + 4,
                          &recheck_ns))
        return NULL;
    for (int i = 0; i < 5; i++)
        known.orders[numbers[i]] = Py_NewRef(orders[i]);
    known.recheck_ns = recheck_ns;
    Py_RETURN_NONE;
}

static PyObject *set_declining(PyObject *module, PyObject *on)
{
    (void)module;
    pyfence_atomic_u32_store(&known.hooked, on == Py_True, PYFENCE_SEQ_CST);
    pyfence_atomic_u64_store(&known.idle, known.forks | (on == Py_True ? UINT32_MAX : OPEN),
                             PYFENCE_SEQ_CST);
    Py_RETURN_NONE;
}

/* Through cffi, each look at the clock would give up the GIL. */
static PyObject *now(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    return PyLong_FromLongLong(pyfence_os_now());
}

static bool intern_names(void)
{
    const struct {
        PyObject **object;
        const char *text;
    } names[] = {
        {&known.obj, "obj"},         {&known.base, "base"},   {&known.order, "order"},
        {&known.timeout, "timeout"}, {&known.op, "op"},       {&known.set, "set"},
        {&known.add, "add"},         {&known.count, "count"}, {&known.numpy, "numpy"},
        {&known.block, "block"},     {&known.dtype, "dtype"},
    };

    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (!(*names[i].object = PyUnicode_InternFromString(names[i].text)))
            return false;
    return true;
}

static const PyGetSetDef *getter_of(PyTypeObject *type, const char *name)
{
    const PyGetSetDef *each = PyType_GetSlot(type, Py_tp_getset);

    while (each && each->name && strcmp(each->name, name) != 0)
        each++;
    return each && each->name ? each : NULL;
}

static PyMethodDef functions[] = {
    {"fast_path", fast_path, METH_VARARGS, NULL},
    {"configure", configure, METH_VARARGS, NULL},
    {"set_declining", set_declining, METH_O, NULL},
    {"now", now, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};

/* This module and cffi both keep Python objects in C globals, so they can serve one interpreter in
 * a process: the first that asks. One with a GIL of its own is refused before it gets here. */
static bool claim_process(void)
{
    static int64_t owner = -1;
    int64_t caller = PyInterpreterState_GetID(PyInterpreterState_Get());
    int64_t seen = pyfence_atomic_i64_load(&owner, PYFENCE_RELAXED);

    if (seen == -1) {
        /* An interpreter that cannot load cffi must leave pyfence to one that can. */
        PyObject *cffi = PyImport_ImportModule("_cffi_backend");

        if (!cffi)
            return false;
        Py_DECREF(cffi);
        if (pyfence_atomic_i64_compare_exchange(&owner, &seen, caller, PYFENCE_RELAXED))
            return true;
    }
    if (seen == caller)
        return true;
    PyErr_Format(PyExc_ImportError,
                 "pyfence serves one interpreter in a process, and interpreter %lld imported it "
                 "first; use it there alone, or start another process (under mod_wsgi, set "
                 "WSGIApplicationGroup %%{GLOBAL})",
                 (long long)seen);
    return false;
}

/* pyfence._cffi is linked into this module, so that both use one copy of the C library. Its
 * initialisation enters it in sys.modules. */
PyMODINIT_FUNC PyInit__cffi(void);

static int execute(PyObject *module)
{
    if (!claim_process() || !PyInit__cffi() || !intern_names())
        return -1;
    known.view_obj = getter_of(&PyMemoryView_Type, "obj");
    find_small_ints();
    base = make_handle_type();
    if (!base || PyModule_AddObjectRef(module, "Base", base) < 0)
        return -1;
    return add_views(module, base) < 0 ? -1 : 0;
}

/* With multi-phase initialisation, execute() runs in every interpreter that imports the module. */
static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, (void *)(uintptr_t)execute},
#ifdef Py_GIL_DISABLED
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0, NULL},
};

static PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "pyfence._direct",
    .m_methods = functions,
    .m_slots = slots,
};

PyMODINIT_FUNC PyInit__direct(void)
{
    return PyModuleDef_Init(&definition);
}
