/* The hot calls that receive from a channel. */
#include "brief_spin.h"
#include "channel_steps.h"
#include "pickles.h"

enum {
    RECV,
    RECV_BYTES,
    RECV_BYTES_INTO,
    GET,
    GET_NOWAIT,
    GET_BYTES,
    TAKE,
    GATHER,
    BORROW,
    POLL,
    POLL_PRIVATELY,
    PEEK,
    PEEK_BYTES
};

/* As a timeout, it is zero and makes no step. A batch that looked again would keep catching up with
 * the sender, and take away the cache line that it is writing. */
static PyObject *one_look;

static int poll_step(pyfence_channel *channel, void *arguments, pyfence_channel_wait *wait)
{
    (void)arguments;
    return pyfence_channel_poll_step(channel, wait);
}

static int await_message(Call *call)
{
    int status = PYFENCE_AGAIN;

    if (call->wait.timeout_ns == 0)
        status = pyfence_channel_poll_step(call->handle->state, &call->wait);
    return status == PYFENCE_AGAIN ? make_steps(call, poll_step, NULL) : status;
}

/* The wait for a first value to peek at is left to the twin. */
PYFENCE_HOT int attempt(const Call *call, void *buffer, uint64_t room, uint64_t *size,
                        pyfence_channel_view *view)
{
    int status;

    if (!call->peeks)
        return pyfence_channel_try_recv(call->handle->state, buffer, room, size, view);
    status = pyfence_channel_try_peek(call->handle->state, buffer, room, size, view);
    return status == PYFENCE_TIMEOUT ? DECLINE : status;
}

PYFENCE_COLD int copy_long(Call *call, void *buffer, uint64_t room, uint64_t *size)
{
    PyThreadState *thread = PyEval_SaveThread();
    int status = attempt(call, buffer, room, size, NULL);

    call->error = status == PYFENCE_SYSTEM ? errno : 0;
    PyEval_RestoreThread(thread);
    return status;
}

/* It serves signals before each try, so that Ctrl-C loses no message. */
static int receive_answer(Call *call, void *buffer, uint64_t room, uint64_t *size,
                          pyfence_channel_view *view)
{
    int status = PYFENCE_TIMEOUT;
    BriefSpin spin;

    if ((uint64_t)call->wait.timeout_ns > 2 * BRIEF_SPIN_NS &&
        pyfence_channel_expect_answer(call->handle->state) && begin_spin(&spin))
        while (status == PYFENCE_TIMEOUT && keep_spinning(&spin))
            if ((status = serve_signals(call)) == PYFENCE_OK)
                status = attempt(call, buffer, room, size, view);
    return status;
}

/* Waits for a message and copies it, with the GIL. PYFENCE_TOO_SMALL leaves it. */
PYFENCE_HOT int receive(Call *call, void *buffer, uint64_t room, uint64_t *size,
                        pyfence_channel_view *view)
{
    int status = attempt(call, buffer, room, size, view);

    if (status == PYFENCE_TIMEOUT)
        status = receive_answer(call, buffer, room, size, view);
    while (status == PYFENCE_TIMEOUT && call->timeout != one_look &&
           (status = await_message(call)) == PYFENCE_OK)
        status = attempt(call, buffer, room, size, view);
    return status;
}

/* Where a message arrives: in `small`, or else as a bytes object or a view. */
typedef struct {
    uint64_t size;
    PyObject *large;
    pyfence_channel_view view;
    unsigned char small[SMALL_PICKLE];
} Arrival;

/* The object is made before the message is taken, so that a MemoryError loses nothing. Another
 * receiver may be first meanwhile, and then the next message has another size. */
static int receive_as_bytes(Call *call, Arrival *it)
{
    uint64_t room = it->size;
    PyObject *bytes = blank_bytes(room);
    char *into = bytes ? PyBytes_AsString(bytes) : NULL;
    int status;

    if (!bytes)
        return RAISED;
    status = room < LONG_COPY ? attempt(call, into, room, &it->size, NULL)
                              : copy_long(call, into, room, &it->size);
    if (status == PYFENCE_OK) {
        it->large = it->size == room ? Py_NewRef(bytes)
                                     : PyBytes_FromStringAndSize(into, (Py_ssize_t)it->size);
        status = it->large ? PYFENCE_OK : RAISED;
    }
    Py_DECREF(bytes);
    return status;
}

/* Takes the view over, even if it fails. */
static PyObject *memory_of(pyfence_channel_view *view, bool readonly)
{
    Owner *owner = new_owner(pyfence_channel_unpin);
    PyObject *memory;

    if (!owner) {
        pyfence_channel_release(view);
        return NULL;
    }
    memcpy(&owner->pin, view, sizeof *view);
    memory = owner_view(owner, readonly);
    Py_DECREF((PyObject *)owner);
    return memory;
}

PYFENCE_HOT int receive_any(Call *call, Arrival *it, bool in_place)
{
    int status;

    it->large = NULL;
    it->view.data = NULL;
    while ((status = receive(call, it->small, sizeof it->small, &it->size,
                             in_place ? &it->view : NULL)) == PYFENCE_TOO_SMALL) {
        status = receive_as_bytes(call, it);
        if (status != PYFENCE_TOO_SMALL && status != PYFENCE_TIMEOUT)
            break;
    }
    return status;
}

typedef enum { AS_OBJECT, AS_BYTES, IN_PLACE } Form;

/* Unpickles outside the handle, since that may run any code. */
PYFENCE_HOT int take(Call *call, PyObject *self, PyObject *timeout, Form form, bool peeks,
                     PyObject **result)
{
    Arrival it;
    int status;

    if (!begin(call, self, PYFENCE_RECEIVES, timeout))
        return DECLINE;
    call->peeks = peeks;
    if ((status = end(call, receive_any(call, &it, form != AS_BYTES))) != PYFENCE_OK)
        return status;
    if (!it.large && it.view.data) {
        it.size = it.view.size;
        if (!(it.large = memory_of(&it.view, !call->handle->writable)))
            return RAISED;
    }
    if (form != AS_OBJECT) {
        *result =
            it.large ? it.large : PyBytes_FromStringAndSize((char *)it.small, (Py_ssize_t)it.size);
    } else if (it.large) {
        const void *data = it.view.data ? it.view.data : PyBytes_AsString(it.large);

        *result = unpickle(data, (size_t)it.size, it.large);
        Py_DECREF(it.large);
    } else {
        *result = unpickle(it.small, (size_t)it.size, NULL);
    }
    return *result ? PYFENCE_OK : RAISED;
}

/* get_nowait() calls get(), which a subclass may have overridden. */
PYFENCE_HOT bool is_served(int index, PyObject *self)
{
    return index != GET_NOWAIT || (PyObject *)Py_TYPE(self) == channel_receive_calls[index].owner;
}

#define RECEIVER(function, index, form, find_timeout)                                  \
    static PyObject *function(PARAMETERS)                                              \
    {                                                                                  \
        PyObject *timeout, *result = NULL;                                             \
        int status = DECLINE;                                                          \
        Call call;                                                                     \
                                                                                       \
        if (is_served(index, self) && find_timeout(args, nargs, kwnames, 0, &timeout)) \
            status = take(&call, self, timeout, form, index >= PEEK, &result);         \
        if (status == PYFENCE_OK)                                                      \
            return result;                                                             \
        return fail(&call, status, &channel_receive_calls[index], ARGUMENTS);          \
    }

RECEIVER(recv_, RECV, AS_OBJECT, next_timeout)
RECEIVER(recv_any_bytes, RECV_BYTES, AS_BYTES, named_timeout)
RECEIVER(get, GET, AS_OBJECT, queue_timeout)
RECEIVER(get_nowait, GET_NOWAIT, AS_OBJECT, no_timeout)
RECEIVER(get_bytes, GET_BYTES, AS_BYTES, queue_timeout)
RECEIVER(take_, TAKE, IN_PLACE, next_timeout)
RECEIVER(peek, PEEK, AS_OBJECT, next_timeout)
RECEIVER(peek_bytes, PEEK_BYTES, AS_BYTES, next_timeout)

/* The usual call, in a straight line: a short message is there already. */
static PyObject *recv_bytes(PARAMETERS)
{
    Handle *handle = (Handle *)self;
    char message[256];
    uint64_t size;
    int status;

    if (PYFENCE_RARELY(nargs || kwnames || !enter(handle)))
        return recv_any_bytes(ARGUMENTS);
    status = pyfence_channel_try_recv(handle->state, message, sizeof message, &size, NULL);
    leave(handle);
    if (PYFENCE_RARELY(status != PYFENCE_OK))
        return status == PYFENCE_TIMEOUT || status == PYFENCE_TOO_SMALL
                   ? recv_any_bytes(self, NULL, 0, NULL)
                   : refuse(self, status, PYFENCE_RECEIVES, NULL, errno);
    return PyBytes_FromStringAndSize(message, (Py_ssize_t)size);
}

/* A message that does not fit is left to the twin. */
PYFENCE_HOT int receive_into(Call *call, void *buffer, uint64_t room, uint64_t *size)
{
    int status;

    while ((status = receive(call, buffer, room < LONG_COPY ? room : LONG_COPY, size, NULL)) ==
           PYFENCE_TOO_SMALL) {
        status = *size > room ? DECLINE : copy_long(call, buffer, room, size);
        if (status != PYFENCE_TOO_SMALL && status != PYFENCE_TIMEOUT)
            break;
    }
    return status;
}

static PyObject *recv_bytes_into(PARAMETERS)
{
    int status = DECLINE;
    PyObject *timeout;
    uint64_t size = 0;
    Buffer view;
    Call call;

    if (named_timeout(args, nargs, kwnames, 1, &timeout) && acquire_buffer(args[0], &view, true)) {
        if (view.buf && begin(&call, self, PYFENCE_RECEIVES, timeout))
            status = end(&call, receive_into(&call, view.buf, (uint64_t)view.len, &size));
        let_go(&view);
    }
    if (status == PYFENCE_OK)
        return PyLong_FromUnsignedLongLong(size);
    return fail(&call, status, &channel_receive_calls[RECV_BYTES_INTO], ARGUMENTS);
}

PYFENCE_HOT bool is_gone(int status)
{
    return status == PYFENCE_SHUTDOWN || status == PYFENCE_PEER_DIED;
}

static PyObject *gather(PARAMETERS)
{
    int status = PYFENCE_OK;
    uint64_t limit;
    Call call;

    if (nargs != 3 || kwnames || !PyList_CheckExact(args[0]) || !unsigned_of(args[1], &limit) ||
        (args[2] != (PyObject *)&PyBytes_Type && !is_unpickler(args[2])))
        status = DECLINE;
    while (status == PYFENCE_OK && (uint64_t)PyList_Size(args[0]) < limit) {
        PyObject *item = NULL;

        status =
            take(&call, self, one_look, is_unpickler(args[2]) ? AS_OBJECT : AS_BYTES, false, &item);
        if (status == PYFENCE_OK &&
            (PyList_Append(args[0], item) < 0 ||
             (PyList_Size(args[0]) % BATCH == 0 && PyErr_CheckSignals() < 0)))
            status = RAISED;
        Py_XDECREF(item);
    }
    if (status == PYFENCE_OK || status == PYFENCE_TIMEOUT || is_gone(status))
        Py_RETURN_NONE;
    return fail(&call, status, &channel_receive_calls[GATHER], ARGUMENTS);
}

static int take_view(Handle *handle, void *pin, bool reserving, uint64_t size, int64_t patience)
{
    Call call;
    int status;

    (void)reserving, (void)size;
    if (!begin(&call, (PyObject *)handle, PYFENCE_RECEIVES, NULL))
        return DECLINE;
    call.wait.timeout_ns = patience;
    while ((status = pyfence_channel_try_borrow(handle->state, pin)) == PYFENCE_TIMEOUT &&
           (status = await_message(&call)) == PYFENCE_OK) {
    }
    return end(&call, status);
}

static PyObject *borrow(PARAMETERS)
{
    static const Lender lender = {pyfence_channel_unpin, take_view, NULL, false};
    PyObject *timeout;

    if (next_timeout(args, nargs, kwnames, 0, &timeout) && patience_of(timeout) >= 0)
        return new_block(&lender, self, BORROWING, timeout);
    return decline(&channel_receive_calls[BORROW], ARGUMENTS);
}

PYFENCE_HOT PyObject *poll_as(int index, PARAMETERS)
{
    int status = DECLINE;
    PyObject *timeout;
    Call call;

    if (next_timeout(args, nargs, kwnames, 0, &timeout) &&
        begin(&call, self, PYFENCE_RECEIVES, timeout ? timeout : no_time))
        status = end(&call, await_message(&call));
    if (status == PYFENCE_OK || status == PYFENCE_TIMEOUT || is_gone(status))
        return PyBool_FromLong(status != PYFENCE_TIMEOUT);
    return fail(&call, status, &channel_receive_calls[index], ARGUMENTS);
}

static PyObject *poll_(PARAMETERS)
{
    return poll_as(POLL, ARGUMENTS);
}

static PyObject *poll_privately(PARAMETERS)
{
    return poll_as(POLL_PRIVATELY, ARGUMENTS);
}

/* Called once, before any channel exists. What it is given is kept for good. */
static PyObject *introduce(PARAMETERS)
{
    (void)self;
    if (nargs != 6 || kwnames)
        return PyErr_Format(PyExc_TypeError, "pass a module, two functions and three dicts");
    know_arrays(args[3], args[4], args[5]);
    select_module = Py_NewRef(args[0]);
    unpickle_with(args[1], args[2]);
    if (!(select_name = PyUnicode_InternFromString("select")) || !(no_time = PyLong_FromLong(0)) ||
        !(one_look = PyFloat_FromDouble(0)))
        return NULL;
    Py_RETURN_NONE;
}

Hot channel_receive_calls[] = {
    HOT("recv", recv_),
    HOT("recv_bytes", recv_bytes),
    HOT("recv_bytes_into", recv_bytes_into),
    HOT("get", get),
    HOT("get_nowait", get_nowait),
    HOT("get_bytes", get_bytes),
    HOT("_take", take_),
    HOT("_gather", gather),
    HOT("borrow", borrow),
    HOT("poll", poll_),
    HOT("_poll", poll_privately),
    HOT("peek", peek),
    HOT("peek_bytes", peek_bytes),
    HOT("_introduce", introduce),
    HOT(NULL, NULL),
};
