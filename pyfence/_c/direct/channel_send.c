/* The hot calls that send on a Connection, a Broadcast or a Queue. */
#include "brief_spin.h"
#include "channel_steps.h"
#include "pickles.h"

enum { SEND, SEND_BYTES, SEND_PIECES, PUT, PUT_NOWAIT, PUT_BYTES, OFFER, RESERVE };

enum { MOST_PIECES = 32 };

typedef struct {
    const pyfence_span *pieces;
    uint64_t count;
} Message;

static int send_step(pyfence_channel *channel, void *arguments, pyfence_channel_wait *wait)
{
    const Message *message = arguments;

    return pyfence_channel_send_step(channel, message->pieces, message->count, wait);
}

PYFENCE_HOT int send_one(Call *call, const void *data, uint64_t size)
{
    pyfence_span whole = {data, size};
    Message message = {&whole, 1};
    int status = size < LONG_COPY ? pyfence_channel_try_send(call->handle->state, data, size)
                                  : PYFENCE_TIMEOUT;

    return status == PYFENCE_TIMEOUT ? make_steps(call, send_step, &message) : status;
}

PYFENCE_COLD int send_payloads(Call *call, PyObject *self, PyObject *timeout,
                               const unsigned char *text, size_t size, Payloads *payloads)
{
    pyfence_span pieces[MOST_SPANS];
    Message message = {pieces, size ? spans_of(text, size, payloads, pieces) : 0};
    int status = DECLINE;

    if (size && begin(call, self, PYFENCE_SENDS, timeout))
        status = end(call, make_steps(call, send_step, &message));
    let_payloads_go(payloads);
    return status;
}

PYFENCE_HOT int send_object(Call *call, PyObject *self, PyObject *object, PyObject *timeout)
{
    unsigned char buffer[SMALL_PICKLE];
    Payloads payloads;
    size_t size;

    payloads.count = 0;
    size = pickle_small(object, buffer, &payloads);
    if (payloads.count)
        return send_payloads(call, self, timeout, buffer, size, &payloads);
    if (!size || !begin(call, self, PYFENCE_SENDS, timeout))
        return DECLINE;
    return end(call, send_one(call, buffer, size));
}

PYFENCE_HOT int send_buffer(Call *call, PyObject *self, PyObject *object, PyObject *timeout)
{
    int status = DECLINE;
    Buffer view;

    if (!readable(object, &view))
        return DECLINE;
    if (begin(call, self, PYFENCE_SENDS, timeout))
        status = end(call, send_one(call, view.buf, (uint64_t)view.len));
    let_go(&view);
    return status;
}

static int send_tuple(Call *call, PyObject *self, PyObject *tuple, PyObject *timeout)
{
    Py_ssize_t count = PyTuple_CheckExact(tuple) ? Py_SIZE(tuple) : 0, held = 0;
    pyfence_span pieces[MOST_PIECES];
    Message message = {pieces, (uint64_t)count};
    Buffer views[MOST_PIECES];
    int status = DECLINE;

    if (count == 1)
        return send_buffer(call, self, PyTuple_GetItem(tuple, 0), timeout);
    if (count == 0 || count > MOST_PIECES)
        return DECLINE;
    for (; held < count && readable(PyTuple_GetItem(tuple, held), &views[held]); held++) {
        pieces[held].data = views[held].buf;
        pieces[held].size = (uint64_t)views[held].len;
    }
    if (held == count && begin(call, self, PYFENCE_SENDS, timeout))
        status = end(call, make_steps(call, send_step, &message));
    while (held-- > 0)
        let_go(&views[held]);
    return status;
}

/* put_nowait() calls put(), which a subclass may have overridden. */
PYFENCE_HOT int put_object(Call *call, PyObject *self, PyObject *object, PyObject *timeout)
{
    if ((PyObject *)Py_TYPE(self) != channel_send_calls[PUT_NOWAIT].owner)
        return DECLINE;
    return send_object(call, self, object, timeout);
}

#define SENDER(function, index, how, find_timeout)                         \
    static PyObject *function(PARAMETERS)                                  \
    {                                                                      \
        PyObject *timeout;                                                 \
        Call call;                                                         \
        int status = find_timeout(args, nargs, kwnames, 1, &timeout)       \
                         ? how(&call, self, args[0], timeout)              \
                         : DECLINE;                                        \
                                                                           \
        note_sent();                                                       \
        if (status == PYFENCE_OK)                                          \
            Py_RETURN_NONE;                                                \
        return fail(&call, status, &channel_send_calls[index], ARGUMENTS); \
    }

SENDER(send_, SEND, send_object, next_timeout)
SENDER(send_any_bytes, SEND_BYTES, send_buffer, named_timeout)
SENDER(send_pieces, SEND_PIECES, send_tuple, next_timeout)
SENDER(put, PUT, send_object, queue_timeout)
SENDER(put_nowait, PUT_NOWAIT, put_object, no_timeout)
SENDER(put_bytes, PUT_BYTES, send_buffer, queue_timeout)

/* The usual call, in a straight line. */
static PyObject *send_bytes(PARAMETERS)
{
    Handle *handle = (Handle *)self;
    int status;

    if (PYFENCE_RARELY(nargs != 1 || kwnames || !PyBytes_CheckExact(args[0]) ||
                       Py_SIZE(args[0]) >= LONG_COPY || !enter(handle)))
        return send_any_bytes(ARGUMENTS);
    status = pyfence_channel_try_send(handle->state, PyBytes_AsString(args[0]),
                                      (uint64_t)Py_SIZE(args[0]));
    leave(handle);
    if (PYFENCE_RARELY(status != PYFENCE_OK))
        return status == PYFENCE_TIMEOUT ? send_any_bytes(self, args, 1, NULL)
                                         : refuse(self, status, PYFENCE_SENDS, NULL, errno);
    note_sent();
    Py_RETURN_NONE;
}

/* Makes no step, so it serves no signal and has nothing to raise. */
PYFENCE_HOT bool try_item(pyfence_channel *channel, PyObject *item, bool pickled)
{
    unsigned char buffer[SMALL_PICKLE];
    Buffer view;
    bool sent;

    if (pickled) {
        size_t size = pickle_small(item, buffer, NULL);

        return size && pyfence_channel_try_send(channel, buffer, size) == PYFENCE_OK;
    }
    if (!readable(item, &view))
        return false;
    sent = view.len < LONG_COPY &&
           pyfence_channel_try_send(channel, view.buf, (uint64_t)view.len) == PYFENCE_OK;
    let_go(&view);
    return sent;
}

static PyObject *offer(PARAMETERS)
{
    Handle *handle = (Handle *)self;
    uint64_t next, last;

    if (nargs != 3 || kwnames || !PyTuple_CheckExact(args[0]) || !unsigned_of(args[1], &next) ||
        !enter(handle))
        return decline(&channel_send_calls[OFFER], ARGUMENTS);
    for (last = next + BATCH; next < (uint64_t)Py_SIZE(args[0]) && next < last; next++)
        if (!try_item(handle->state, PyTuple_GetItem(args[0], (Py_ssize_t)next),
                      args[2] == Py_True))
            break;
    leave(handle);
    return PyLong_FromUnsignedLongLong(next);
}

typedef struct {
    pyfence_channel_view *view;
    uint64_t size;
} Reservation;

static int reserve_step(pyfence_channel *channel, void *arguments, pyfence_channel_wait *wait)
{
    const Reservation *it = arguments;

    return pyfence_channel_reserve_step(channel, it->view, it->size, wait);
}

/* Whether the thread has a reservation open already is for the twin to say. */
static int take_room(Handle *handle, void *pin, bool reserving, uint64_t size, int64_t patience)
{
    Reservation it = {pin, size};
    Call call;

    (void)reserving;
    if (handle->reservations || !begin(&call, (PyObject *)handle, PYFENCE_SENDS, NULL))
        return DECLINE;
    call.wait.timeout_ns = patience;
    return end(&call, make_steps(&call, reserve_step, &it));
}

static int publish(Handle *handle, void *pin, uint64_t size, bool viewed)
{
    Call call;
    int status;

    (void)viewed;
    if (size == UNSENT)
        return PYFENCE_OK;
    if (!begin(&call, (PyObject *)handle, PYFENCE_SENDS, no_time))
        return DECLINE;
    status = pyfence_channel_publish_step(pin, size, &call.wait);
    if (status == PYFENCE_AGAIN)
        pyfence_channel_abandon(handle->state, PYFENCE_SENDS, &call.wait);
    return end(&call, status);
}

static PyObject *reserve(PARAMETERS)
{
    static const Lender lender = {pyfence_channel_unpin, take_room, publish, false};
    PyObject *timeout;
    uint64_t size;

    if (next_timeout(args, nargs, kwnames, 1, &timeout) && patience_of(timeout) >= 0 &&
        unsigned_of(args[0], &size) && size >> PYFENCE_CHANNEL_SIZE_BITS == 0)
        return new_block(&lender, self, size, timeout);
    return decline(&channel_send_calls[RESERVE], ARGUMENTS);
}

Hot channel_send_calls[] = {
    HOT("send", send_),   HOT("send_bytes", send_bytes), HOT("_send_pieces", send_pieces),
    HOT("put", put),      HOT("put_nowait", put_nowait), HOT("put_bytes", put_bytes),
    HOT("_offer", offer), HOT("reserve", reserve),       HOT(NULL, NULL),
};
