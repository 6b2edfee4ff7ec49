#include "views.h"

/* With the GIL, nothing that happens to a handle's list of reservations is interrupted. */
#ifdef Py_GIL_DISABLED
#define LOCK(handle) Py_BEGIN_CRITICAL_SECTION(handle)
#define UNLOCK() Py_END_CRITICAL_SECTION()
#else
#define LOCK(handle) (void)(handle)
#define UNLOCK() (void)0
#endif

typedef struct Block {
    PyObject ob_base;
    Lender lender;
    Handle *handle;
    PyObject *timeout;
    uint64_t most; /* the size of the reservation, or BORROWING */
    uint32_t stage;

    /* While it is entered: */
    Owner *owner; /* by a hold, not by a reference */
    PyObject *view;
    uint64_t size, forks;
    unsigned long thread;
    struct Block *older; /* in the handle's reservations */
} Block;

/* A block is CLOSED, or BUSY within one of its two methods, or ENTERED. */
enum { CLOSED, BUSY, ENTERED };

static PyObject *base_type, *owner_type, *block_type, *lease_name, *release_name;

static void free_object(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);

    PyObject_Free(self);
    Py_DECREF(type);
}

Owner *new_owner(void (*unpin)(void *pin))
{
    Owner *owner = (Owner *)PyType_GenericAlloc((PyTypeObject *)owner_type, 0);

    if (owner) {
        owner->unpin = unpin;
        owner->holds = 1;
    }
    return owner;
}

/* Also the owner's tp_dealloc. So an open block can tell from `holds` whether a view is left. */
static void drop_hold(PyObject *self)
{
    Owner *owner = (Owner *)self;

#ifdef Py_GIL_DISABLED
    /* Each holder's use of the message comes before the unpinning. Pairs with itself. */
    if (pyfence_atomic_u32_fetch_sub(&owner->holds, 1, PYFENCE_ACQ_REL) > 1)
        return;
#else
    if (--owner->holds)
        return;
#endif
    owner->unpin(&owner->pin);
    Py_XDECREF(owner->lease);
    free_object(self);
}

PyObject *owner_view(Owner *owner, bool readonly)
{
    owner->readonly |= readonly;
    return PyMemoryView_FromObject((PyObject *)owner);
}

static int owner_buffer(PyObject *self, Py_buffer *view, int flags)
{
    Owner *owner = (Owner *)self;

    return PyBuffer_FillInfo(view, self, owner->pin.data, (Py_ssize_t)owner->pin.size,
                             owner->readonly, flags);
}

static PyObject *owner_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    unsigned long long unpin;

    (void)type, (void)keywords;
    if (!PyArg_ParseTuple(args, "K", &unpin))
        return NULL;
    return (PyObject *)new_owner((void (*)(void *))(uintptr_t)unpin);
}

static PyObject *owner_address(PyObject *self, void *unused)
{
    (void)unused;
    return PyLong_FromVoidPtr(&((Owner *)self)->pin);
}

static PyObject *owner_view_method(PyObject *self, PyObject *readonly)
{
    return owner_view((Owner *)self, readonly == Py_True);
}

static void list_reservation(Block *block)
{
    block->size = block->most;
    block->thread = PyThread_get_thread_ident();
    block->forks = known.forks;
    LOCK(block->handle);
    block->older = block->handle->reservations;
    block->handle->reservations = block;
    UNLOCK();
}

static void unlist_reservation(Block *block)
{
    Block **link = &block->handle->reservations;

    LOCK(block->handle);
    while (*link != block)
        link = &(*link)->older;
    *link = block->older;
    UNLOCK();
}

/* Gives the size of the calling thread's newest reservation, or None. If that is no less than the
 * second argument, only so many bytes will be sent. */
static PyObject *trim(PyObject *module, PyObject *const *args, Py_ssize_t nargs)
{
    unsigned long thread = PyThread_get_thread_ident();
    uint64_t size, most = BORROWING;
    Block *block;

    (void)module;
    if (nargs != 2 || !PyObject_TypeCheck(args[0], (PyTypeObject *)base_type))
        return PyErr_Format(PyExc_TypeError, "pass a handle and a size");
    if (!unsigned_of(args[1], &size))
        size = UINT64_MAX;
    LOCK(args[0]);
    block = ((Handle *)args[0])->reservations;
    while (block && (block->thread != thread || block->forks != known.forks))
        block = block->older;
    if (block && size <= (most = block->most))
        block->size = size;
    UNLOCK();
    return block ? PyLong_FromUnsignedLongLong(most) : Py_NewRef(Py_None);
}

static bool claim(Block *block, uint32_t expected, const char *otherwise)
{
    /* Pairs with the release in end_claim(), for a block that goes from thread to thread. */
    if (pyfence_atomic_u32_compare_exchange(&block->stage, &expected, BUSY, PYFENCE_ACQUIRE))
        return true;
    PyErr_SetString(PyExc_RuntimeError, otherwise);
    return false;
}

static void end_claim(Block *block, uint32_t stage)
{
    pyfence_atomic_u32_store(&block->stage, stage, PYFENCE_RELEASE);
}

static bool succeeded(PyObject *result)
{
    Py_XDECREF(result);
    return result != NULL;
}

static bool take(Block *block, Owner *owner)
{
    PyObject *handle = (PyObject *)block->handle;
    unsigned long long pin = (uintptr_t)&owner->pin, size = block->most;
    int status = DECLINE;

    if (block->lender.keeps_lease && !(owner->lease = PyObject_GetAttr(handle, lease_name)))
        return false;
    if (owner->lease == Py_None)
        return succeeded(raise_closed(block->handle));
    if (block->lender.take)
        status = block->lender.take(block->handle, &owner->pin, size != BORROWING, size,
                                    patience_of(block->timeout));
    if (status == PYFENCE_OK || status == RAISED)
        return status == PYFENCE_OK;
    return succeeded(
        size == BORROWING
            ? PyObject_CallMethod(handle, "_borrow", "KO", pin, block->timeout)
            : PyObject_CallMethod(handle, "_reserve", "KKO", pin, size, block->timeout));
}

static PyObject *block_enter(PyObject *self, PyObject *unused)
{
    Block *block = (Block *)self;
    PyObject *view = NULL;
    Owner *owner;

    (void)unused;
    if (!claim(block, CLOSED, "this block is open already; call reserve() or borrow() again"))
        return NULL;
    owner = new_owner(block->lender.unpin);
    if (owner && take(block, owner) && (view = owner_view(owner, block->most == BORROWING))) {
        owner->holds++;
        block->owner = owner;
        block->view = Py_NewRef(view);
        if (block->most != BORROWING)
            list_reservation(block);
    }
    Py_XDECREF((PyObject *)owner);
    end_claim(block, view ? ENTERED : CLOSED);
    return view;
}

static bool finish(Block *block, uint64_t size)
{
    Pin *pin = &block->owner->pin;
    /* Another thread's last writes come before the room is reused. Pairs with drop_hold(). */
    bool viewed = pyfence_atomic_u32_load(&block->owner->holds, PYFENCE_ACQUIRE) > 1;
    int status = DECLINE;

    if (block->lender.finish)
        status = block->lender.finish(block->handle, pin, size, viewed);
    if (status == PYFENCE_OK || status == RAISED)
        return status == PYFENCE_OK;
    return succeeded(
        PyObject_CallMethod((PyObject *)block->handle, "_finish", "NNOO", PyLong_FromVoidPtr(pin),
                            size == UNSENT ? Py_NewRef(Py_None) : PyLong_FromUnsignedLongLong(size),
                            viewed ? Py_True : Py_False, block->timeout));
}

static PyObject *block_exit(PyObject *self, PyObject *const *args, Py_ssize_t nargs)
{
    Block *block = (Block *)self;
    bool done = true;

    if (nargs != 3)
        return PyErr_Format(PyExc_TypeError, "__exit__ takes 3 arguments");
    if (!claim(block, ENTERED, "this block is not open"))
        return NULL;
    if (!succeeded(PyObject_CallMethodObjArgs(block->view, release_name, NULL)))
        PyErr_Clear(); /* whoever has an export keeps the owner, and so the pin */
    Py_CLEAR(block->view);
    if (block->most != BORROWING) {
        unlist_reservation(block);
        done = finish(block, args[0] == Py_None ? block->size : UNSENT);
    }
    drop_hold((PyObject *)block->owner);
    end_claim(block, CLOSED);
    return done ? Py_NewRef(Py_None) : NULL;
}

static void block_dealloc(PyObject *self)
{
    Block *block = (Block *)self;

    if (block->stage == ENTERED) {
        if (block->most != BORROWING)
            unlist_reservation(block);
        Py_DECREF(block->view);
        drop_hold((PyObject *)block->owner);
    }
    Py_DECREF(block->timeout);
    Py_DECREF((PyObject *)block->handle);
    free_object(self);
}

PyObject *new_block(const Lender *lender, PyObject *handle, uint64_t size, PyObject *timeout)
{
    Block *block = PyObject_New(Block, (PyTypeObject *)block_type);

    if (block) {
        block->lender = *lender;
        block->handle = (Handle *)Py_NewRef(handle);
        block->timeout = Py_NewRef(timeout ? timeout : Py_None);
        block->most = size;
        block->stage = CLOSED;
    }
    return (PyObject *)block;
}

/* A block without fast paths. */
static PyObject *make_block(PyObject *module, PyObject *args)
{
    Lender lender = {NULL, NULL, NULL, false};
    PyObject *handle, *given, *timeout;
    unsigned long long unpin;
    uint64_t size = BORROWING;
    int keeps_lease;

    (void)module;
    if (!PyArg_ParseTuple(args, "O!OOKp", base_type, &handle, &given, &timeout, &unpin,
                          &keeps_lease))
        return NULL;
    if (given != Py_None && (!unsigned_of(given, &size) || size > PY_SSIZE_T_MAX))
        return PyErr_Format(PyExc_OverflowError, "no view can have %R bytes; reserve fewer", given);
    lender.unpin = (void (*)(void *))(uintptr_t)unpin;
    lender.keeps_lease = keeps_lease;
    return new_block(&lender, handle, size, timeout);
}

int add_views(PyObject *module, PyObject *handle_type)
{
    static PyMethodDef functions[] = {
        {"make_block", make_block, METH_VARARGS, NULL},
        {"trim", (PyCFunction)(void (*)(void))trim, METH_FASTCALL, NULL},
        {NULL, NULL, 0, NULL},
    };
    static PyMethodDef block_methods[] = {
        {"__enter__", block_enter, METH_NOARGS, NULL},
        {"__exit__", (PyCFunction)(void (*)(void))block_exit, METH_FASTCALL, NULL},
        {NULL, NULL, 0, NULL},
    };
    static PyMethodDef owner_methods[] = {
        {"view", owner_view_method, METH_O, NULL},
        {NULL, NULL, 0, NULL},
    };
    static PyGetSetDef owner_attributes[] = {
        {"address", owner_address, NULL, NULL, NULL},
        {NULL, NULL, NULL, NULL, NULL},
    };
    PyType_Slot owner_slots[] = {
        {Py_tp_new, (void *)(uintptr_t)owner_new},
        {Py_tp_dealloc, (void *)(uintptr_t)drop_hold},
        {Py_bf_getbuffer, (void *)(uintptr_t)owner_buffer},
        {Py_tp_methods, owner_methods},
        {Py_tp_getset, owner_attributes},
        {0, NULL},
    };
    PyType_Slot block_slots[] = {
        {Py_tp_dealloc, (void *)(uintptr_t)block_dealloc},
        {Py_tp_methods, block_methods},
        {0, NULL},
    };
    /* Neither takes part in garbage collection. The collector finalises a whole cycle in no order,
     * and would end a pin while a __del__ method can still reach its view. */
    PyType_Spec owner = {"pyfence._direct.Owner", sizeof(Owner), 0, Py_TPFLAGS_DEFAULT,
                         owner_slots};
    PyType_Spec block = {"pyfence.WithBlock", sizeof(Block), 0,
                         Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, block_slots};

    base_type = handle_type;
    if (!(owner_type = PyType_FromSpec(&owner)) || !(block_type = PyType_FromSpec(&block)) ||
        !(lease_name = PyUnicode_InternFromString("_lease")) ||
        !(release_name = PyUnicode_InternFromString("release")) ||
        PyModule_AddObjectRef(module, "Owner", owner_type) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
