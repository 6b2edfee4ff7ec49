#include "channel_pin.h"

typedef struct {
    PyObject ob_base;
    pyfence_channel *channel;
    PyObject *keeper; /* of the channel and its mappings, but not of the lease: close() goes on */
    pyfence_channel_pin pin;
} Pin;

static PyObject *type;

static int get_buffer(PyObject *self, Py_buffer *view, int flags)
{
    const pyfence_channel_pin *pin = &((Pin *)self)->pin;

    return PyBuffer_FillInfo(view, self, pin->data, (Py_ssize_t)pin->size, !pin->sending, flags);
}

static void dealloc(PyObject *self)
{
    Pin *it = (Pin *)self;
    PyTypeObject *its_type = Py_TYPE(self);

    pyfence_channel_unpin(it->channel, &it->pin, NULL);
    Py_DECREF(it->keeper);
    PyObject_Free(self);
    Py_DECREF(its_type);
}

static PyType_Slot slots[] = {
    {Py_bf_getbuffer, (void *)(uintptr_t)get_buffer},
    {Py_tp_dealloc, (void *)(uintptr_t)dealloc},
    {0, NULL},
};

static PyType_Spec spec = {"pyfence._direct.Pin", sizeof(Pin), 0,
                           Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};

bool make_pin_type(void)
{
    return (type = PyType_FromSpec(&spec)) != NULL;
}

PyObject *new_pin(Handle *handle, pyfence_channel_pin **pin)
{
    Pin *it = (Pin *)PyType_GenericAlloc((PyTypeObject *)type, 0);

    if (it) {
        it->keeper = Py_NewRef(handle->holder);
        it->channel = handle->state;
        *pin = &it->pin;
    }
    return (PyObject *)it;
}
