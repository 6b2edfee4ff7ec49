/* Reading the usual arguments, and passing unusual ones on. */
#include "direct.h"

#include "os/memory.h"

PyObject *decline(const Hot *hot, PARAMETERS)
{
    Py_ssize_t first = hot->owner != NULL, named = kwnames ? PyTuple_Size(kwnames) : 0;
    PyObject *positional = PyTuple_New(first + nargs), *keywords = named ? PyDict_New() : NULL;
    PyObject *result = NULL;
    bool ready = positional && (keywords || !named);

    for (Py_ssize_t i = 0; ready && i < first + nargs; i++)
        PyTuple_SetItem(positional, i, Py_NewRef(i < first ? self : args[i - first]));
    for (Py_ssize_t i = 0; ready && i < named; i++)
        ready = PyDict_SetItem(keywords, PyTuple_GetItem(kwnames, i), args[nargs + i]) == 0;
    if (ready)
        result = PyObject_Call(hot->twin, positional, keywords);
    Py_XDECREF(positional);
    Py_XDECREF(keywords);
    return result;
}

void note_on_error(const char *name, Py_ssize_t value)
{
    PyObject *type, *error, *traceback, *number;

    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if ((number = PyLong_FromSsize_t(value)))
        PyObject_SetAttrString(error, name, number);
    Py_XDECREF(number);
    PyErr_Restore(type, error, traceback);
}

bool unsigned_of(PyObject *argument, uint64_t *value)
{
    int overflow;
    long long small;

    if (!PyLong_CheckExact(argument))
        return false;
    small = PyLong_AsLongLongAndOverflow(argument, &overflow);
    *value = (uint64_t)small;
    if (overflow <= 0)
        return small >= 0;
    *value = PyLong_AsUnsignedLongLong(argument);
    if (!PyErr_Occurred())
        return true;
    PyErr_Clear();
    return false;
}

int64_t patience_for(PyObject *timeout)
{
    const double most = 2e6;
    uint64_t whole;
    double ns;

    if (PyFloat_CheckExact(timeout))
        ns = PyFloat_AsDouble(timeout) * (1e9 / 16);
    else if (unsigned_of(timeout, &whole))
        ns = whole ? most : 0;
    else
        return -1;
    return ns >= 0 ? (int64_t)(ns < most ? ns : most) : -1;
}

PyObject *blank_bytes(uint64_t size)
{
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)size);

    if (bytes)
        pyfence_os_expect_filling(PyBytes_AsString(bytes), size);
    return bytes;
}

enum { ARRAY_OR_SCALAR = 0, INTEGER_OR_FLOAT = 2 };

/* Is it of one of these two types of numpy's? They are kept for good, once it is imported. */
static bool is_numpy(PyObject *object, int pair)
{
    static const char *const names[] = {"ndarray", "generic", "integer", "floating"};
    static uint64_t kept[4];

    if (PyByteArray_CheckExact(object))
        return false;
    for (int i = pair; i < pair + 2; i++) {
        PyObject *type = (PyObject *)(uintptr_t)pyfence_atomic_u64_load(&kept[i], PYFENCE_ACQUIRE);

        if (!type) {
            PyObject *numpy = PyDict_GetItem(PyImport_GetModuleDict(), known.numpy);

            if (!numpy)
                return false;
            type = PyObject_GetAttrString(numpy, names[i]);
            if (!type || !PyType_Check(type)) {
                PyErr_Clear();
                Py_XDECREF(type);
                return false;
            }
            pyfence_atomic_u64_store(&kept[i], (uintptr_t)type, PYFENCE_RELEASE);
        }
        if (PyObject_TypeCheck(object, (PyTypeObject *)type))
            return true;
    }
    return false;
}

bool plain_number(PyObject *object)
{
    return PyLong_CheckExact(object) || PyBool_Check(object) ||
           (!(PyType_GetFlags(Py_TYPE(object)) & Py_TPFLAGS_HEAPTYPE) &&
            is_numpy(object, INTEGER_OR_FLOAT));
}

/* As foundations_of() in _memory.py. Fills `held` or leaves it empty; false if Python raised. */
static bool find_foundation(PyObject *exporter, Py_buffer *held)
{
    PyObject *link = Py_XNewRef(exporter), *next;
    bool loose = false; /* whether some link may keep the next without an export */

    held->obj = NULL;
    for (int depth = 0; link && link != Py_None && depth < 64; depth++) {
        if (PyMemoryView_Check(link)) {
            next = known.view_obj ? known.view_obj->get(link, known.view_obj->closure)
                                  : PyObject_GetAttr(link, known.obj);
        } else if (is_numpy(link, ARRAY_OR_SCALAR) ||
                   (loose && !PyObject_CheckBuffer(link) && PyObject_HasAttr(link, known.base))) {
            next = PyObject_GetAttr(link, known.base);
            loose = true;
        } else if (!loose || !PyObject_CheckBuffer(link)) {
            break;
        } else {
            PyBuffer_Release(held);
            next = PyObject_GetBuffer(link, held, PyBUF_FULL_RO) ? NULL : held->obj;
            if (next == link)
                break;
            Py_XINCREF(next);
            loose = false;
        }
        Py_DECREF(link);
        link = next;
    }
    Py_XDECREF(link);
    return link || !exporter;
}

/* Might the items be pointers to Python objects? */
static bool holds_objects(const char *format)
{
    while (format && *format)
        if (*format++ == 'O')
            return true;
    return false;
}

bool acquire_buffer(PyObject *object, Buffer *view, bool writable)
{
    int flags = PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | (writable ? PyBUF_WRITABLE : 0);

    if (PyObject_GetBuffer(object, &view->exported, flags) == 0) {
        view->buf = view->exported.buf;
        view->len = view->exported.len;
        if (find_foundation(view->exported.obj, &view->foundation) &&
            !holds_objects(view->exported.format))
            return true;
        PyErr_Clear();
        let_go(view);
    }
    PyErr_Clear();
    return false;
}
