#include "channel_view.h"

typedef struct {
    PyObject ob_base;
    pyfence_channel_view view;
    bool writable;
} Owner;

static PyObject *type;

static int get_buffer(PyObject *self, Py_buffer *buffer, int flags)
{
    const Owner *it = (Owner *)self;

    return PyBuffer_FillInfo(buffer, self, it->view.data, (Py_ssize_t)it->view.size, !it->writable,
                             flags);
}

static void dealloc(PyObject *self)
{
    PyTypeObject *its_type = Py_TYPE(self);

    pyfence_channel_release(&((Owner *)self)->view);
    PyObject_Free(self);
    Py_DECREF(its_type);
}

static PyType_Slot slots[] = {
    {Py_bf_getbuffer, (void *)(uintptr_t)get_buffer},
    {Py_tp_dealloc, (void *)(uintptr_t)dealloc},
    {0, NULL},
};

static PyType_Spec spec = {"pyfence._direct.Message", sizeof(Owner), 0,
                           Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};

bool set_up_channel_views(void)
{
    return (type = PyType_FromSpec(&spec)) != NULL;
}

PyObject *memory_of(pyfence_channel_view *view, pyfence_channel_view **moved)
{
    Owner *it = (Owner *)PyType_GenericAlloc((PyTypeObject *)type, 0);
    PyObject *memory;

    if (!it) {
        pyfence_channel_release(view);
        return NULL;
    }
    it->view = *view;
    it->writable = moved != NULL;
    if (moved)
        *moved = &it->view;
    memory = PyMemoryView_FromObject((PyObject *)it);
    Py_DECREF(it);
    return memory;
}
