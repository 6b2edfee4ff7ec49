#include "direct.h"

#include "../fifo_rows.h"
#include "brief_spin.h"
#include "views.h"

enum {
    PUT,
    TRY_PUT,
    PUT_MANY,
    PUT_ROWS,
    GET,
    TRY_GET,
    GET_MANY,
    GET_INTO,
    GET_ROWS,
    RESERVE,
    BORROW
};

enum { BATCH = 64 };

uint32_t answer_is_due;

/* For work that keeps the GIL throughout. The lock is taken without the GIL only by another call in
 * flight, by another handle, or to finish a reservation. If there is none of those, the GIL is lock
 * enough, which saves an atomic instruction. */
PYFENCE_HOT bool try_lock(const Handle *handle, pyfence_end *end)
{
#ifndef Py_GIL_DISABLED
    const pyfence_guarded *guarded = handle->state;

    if ((uint32_t)handle->users == OPEN + ONE_USER && !guarded->several && !end->pins)
        return true;
#endif
    (void)handle;
    return pyfence_end_try_lock(end);
}

/* One wait, for `room` bytes or, with PYFENCE_FIFO_NONE, for a message. PYFENCE_OK means that
 * another try is worth it. Signals are handled first, so that Ctrl-C loses no message. */
static int await_fifo(Handle *handle, uint64_t room, int64_t patience)
{
    int status = patience > 0 ? DECLINE : PYFENCE_TIMEOUT;

    if (patience > 0 && enter(handle)) {
        pyfence_fifo *fifo = &((pyfence_guarded *)handle->state)->fifo;
        PyThreadState *thread = PyEval_SaveThread();

        status = room == PYFENCE_FIFO_NONE ? pyfence_fifo_wait_message(fifo, patience)
                                           : pyfence_fifo_wait_room(fifo, room, patience);
        PyEval_RestoreThread(thread);
        leave(handle);
        status = PyErr_CheckSignals() < 0 ? RAISED : status == PYFENCE_OK ? PYFENCE_OK : DECLINE;
    }
    return status;
}

PYFENCE_COLD int put_long(pyfence_guarded *guarded, const Buffer *view)
{
    pyfence_span message = {view->buf, (uint64_t)view->len};
    PyThreadState *thread = PyEval_SaveThread();
    uint64_t sent = 0;
    int status = pyfence_guarded_put(guarded, &message, 1, &sent);

    PyEval_RestoreThread(thread);
    return status;
}

PYFENCE_HOT int put_now(Handle *handle, const Buffer *view)
{
    pyfence_guarded *guarded;
    int status = DECLINE;

    if (!enter(handle))
        return DECLINE;
    guarded = handle->state;
    if (view->len >= LONG_COPY) {
        status = put_long(guarded, view);
    } else if (try_lock(handle, &guarded->producer)) {
        status = pyfence_fifo_put(&guarded->fifo, view->buf, (uint64_t)view->len, 0);
        pyfence_end_unlock(&guarded->producer);
    }
    leave(handle);
    return status;
}

PYFENCE_HOT int put_within(Handle *handle, PyObject *data, int64_t patience)
{
    Buffer view;
    int status;

    if (patience < 0 || !readable(data, &view))
        return DECLINE;
    status = put_now(handle, &view);
    if (status == PYFENCE_TIMEOUT &&
        (status = await_fifo(handle, (uint64_t)view.len, patience)) == PYFENCE_OK)
        status = put_now(handle, &view);
    let_go(&view);
    note_sent();
    return status;
}

static PyObject *put(PARAMETERS)
{
    PyObject *timeout;
    int status = optional(args, nargs, kwnames, 1, known.timeout, &timeout)
                     ? put_within((Handle *)self, args[0], patience_of(timeout))
                     : DECLINE;

    if (status == PYFENCE_OK)
        Py_RETURN_NONE;
    return status == RAISED ? NULL : decline(&fifo_calls[PUT], ARGUMENTS);
}

static PyObject *try_put(PARAMETERS)
{
    int status = nargs == 1 && !kwnames ? put_within((Handle *)self, args[0], 0) : DECLINE;

    if (status == PYFENCE_OK || status == PYFENCE_TIMEOUT)
        return Py_NewRef(status == PYFENCE_OK ? Py_True : Py_False);
    return decline(&fifo_calls[TRY_PUT], ARGUMENTS);
}

/* Could each of these be sent without letting go of the GIL? */
static bool all_short(PyObject *messages, Py_ssize_t count, uint64_t longest)
{
    for (Py_ssize_t i = 0; i < count; i++) {
        Buffer view;

        if (!readable(PyTuple_GetItem(messages, i), &view))
            return false;
        let_go(&view);
        if ((uint64_t)view.len > longest || view.len >= LONG_COPY)
            return false;
    }
    return true;
}

/* Puts the next few messages, from number *sent on. *room is the size of one that did not fit. */
static int put_batch(Handle *handle, PyObject *messages, Py_ssize_t count, Py_ssize_t *sent,
                     uint64_t *room)
{
    Buffer views[BATCH];
    pyfence_span spans[BATCH];
    Py_ssize_t size = 0, bytes = 0;
    uint64_t done = 0;
    int status = DECLINE;

    while (size < BATCH && *sent + size < count && bytes < LONG_COPY &&
           readable(PyTuple_GetItem(messages, *sent + size), &views[size])) {
        spans[size].data = views[size].buf;
        spans[size].size = (uint64_t)views[size].len;
        bytes += views[size++].len;
    }
    if (size > 0 && enter(handle)) {
        pyfence_guarded *guarded = handle->state;

        if (try_lock(handle, &guarded->producer)) {
            status = pyfence_fifo_put_many(&guarded->fifo, spans, (uint64_t)size, &done, 0);
            pyfence_end_unlock(&guarded->producer);
        }
        leave(handle);
    }
    if (status == PYFENCE_TIMEOUT)
        *room = spans[done].size;
    *sent += (Py_ssize_t)done;
    while (size > 0)
        let_go(&views[--size]);
    return status;
}

/* One of the many waits of a batch, which together stay a small part of its timeout. */
static int await_more_room(Handle *handle, uint64_t room, PyObject *timeout, int64_t *patience)
{
    int status = await_fifo(handle, room, *patience);

    if (timeout && timeout != Py_None)
        *patience /= 2;
    return status;
}

/* Ends a batch. Unless it is done or has raised, the method `rest` goes on with it. */
static PyObject *sent_or_rest(PyObject *self, int status, Py_ssize_t sent, const char *rest,
                              PyObject *messages, PyObject *timeout)
{
    if (status == PYFENCE_OK)
        return PyLong_FromSsize_t(sent);
    if (status != RAISED)
        return PyObject_CallMethod(self, rest, "OnO", messages, sent, timeout ? timeout : Py_None);
    note_on_error("sent", sent);
    return NULL;
}

/* What it cannot send soon is the business of Fifo._put_from(). */
static PyObject *put_many(PARAMETERS)
{
    Handle *handle = (Handle *)self;
    PyObject *timeout, *messages, *result;
    Py_ssize_t count, sent = 0;
    int64_t patience;
    int status;

    if (!optional(args, nargs, kwnames, 1, known.timeout, &timeout) ||
        (patience = patience_of(timeout)) < 0 ||
        !(PyList_CheckExact(args[0]) || PyTuple_CheckExact(args[0])))
        return decline(&fifo_calls[PUT_MANY], ARGUMENTS);
    messages = PySequence_Tuple(args[0]); /* another thread may change a list */
    if (!messages)
        return NULL;
    count = PyTuple_Size(messages);
    status = count && all_short(messages, count, handle->length) ? PYFENCE_OK : DECLINE;
    while (status == PYFENCE_OK && sent < count) {
        uint64_t room = 0;

        status = put_batch(handle, messages, count, &sent, &room);
        if (status == PYFENCE_TIMEOUT)
            status = await_more_room(handle, room, timeout, &patience);
    }
    result = sent_or_rest(self, status, sent, "_put_from", messages, timeout);
    Py_DECREF(messages);
    return result;
}

/* What a get call is collecting. */
typedef struct {
    PyObject *result;
    uint64_t limit; /* get_many: 0 for a single message */
    uint64_t size;  /* of the last message seen */
    Buffer *into;   /* get_into */
} Receipt;

PYFENCE_HOT int take(void *context, const void *data, uint64_t size)
{
    Receipt *receipt = context;
    PyObject *bytes;
    int failed;

    receipt->size = size;
    if (size >= LONG_COPY && !receipt->limit)
        return PYFENCE_TOO_LARGE;
    if (receipt->into) {
        if (size > (uint64_t)receipt->into->len)
            return DECLINE;
        pyfence_copy(receipt->into->buf, data, size);
        return PYFENCE_OK;
    }
    bytes = PyBytes_FromStringAndSize(data, (Py_ssize_t)size);
    if (!receipt->limit)
        receipt->result = bytes;
    failed = !bytes || (receipt->limit && PyList_Append(receipt->result, bytes) < 0);
    if (receipt->limit)
        Py_XDECREF(bytes);
    if (failed)
        PyErr_Clear(); /* the message stays, and the twin reports the lack of memory */
    return failed ? DECLINE : PYFENCE_OK;
}

/* The lock is never held while waiting for the GIL, so the message may have changed meanwhile. */
PYFENCE_COLD int get_long(pyfence_guarded *guarded, Receipt *receipt)
{
    uint64_t room = receipt->into ? (uint64_t)receipt->into->len : receipt->size;
    PyObject *bytes = receipt->into ? NULL : blank_bytes(room);
    PyThreadState *thread;
    void *buffer;
    int status;

    if (!receipt->into && !bytes)
        return RAISED;
    buffer = receipt->into ? receipt->into->buf : PyBytes_AsString(bytes);
    thread = PyEval_SaveThread();
    status = pyfence_guarded_get(guarded, buffer, room, &receipt->size);
    PyEval_RestoreThread(thread);
    if (status == PYFENCE_OK && !receipt->into) {
        receipt->result = receipt->size == room
                              ? Py_NewRef(bytes)
                              : PyBytes_FromStringAndSize(buffer, (Py_ssize_t)receipt->size);
        status = receipt->result ? PYFENCE_OK : RAISED;
    }
    Py_XDECREF(bytes);
    return status;
}

PYFENCE_HOT int get_now(Handle *handle, Receipt *receipt)
{
    pyfence_guarded *guarded;
    int status = DECLINE;

    if (!enter(handle))
        return DECLINE;
    guarded = handle->state;
    if (try_lock(handle, &guarded->consumer)) {
        pyfence_record record;

        if (receipt->limit || !pyfence_fifo_plain_message(&guarded->fifo, &record))
            status = pyfence_fifo_drain(&guarded->fifo, take, receipt,
                                        receipt->limit ? receipt->limit : 1, 0);
        else if ((status = take(receipt, record.data, record.size)) == PYFENCE_OK)
            pyfence_fifo_consume_to(&guarded->fifo, record.next);
        pyfence_end_unlock(&guarded->consumer);
    }
    if (status == PYFENCE_TOO_LARGE)
        status = get_long(guarded, receipt);
    leave(handle);
    return status;
}

/* One message at most since the last wait is a conversation. In a stream, the consumer does better
 * to stay away from the lines that the producer is writing. */
PYFENCE_HOT bool expect_answer(Handle *handle)
{
    uint64_t *streak;
    bool converses;

#ifdef Py_GIL_DISABLED
    return false; /* each try would take the handle's cache line from a thread that sends */
#endif
    if (!enter(handle))
        return false;
    streak = &((pyfence_guarded *)handle->state)->fifo.streak;
    if ((converses = pyfence_word(streak) <= 1))
        pyfence_word_set(streak, 0);
    leave(handle);
    return converses;
}

/* Only a hint. It also asks for the line after the header's, so that the two come together. */
PYFENCE_HOT bool seems_empty(Handle *handle)
{
    const pyfence_fifo *fifo;
    uint64_t position;
    bool empty;

    if (!enter(handle))
        return false;
    fifo = &((pyfence_guarded *)handle->state)->fifo;
    if ((empty = (position = pyfence_fifo_cursor(fifo)) != PYFENCE_FIFO_NONE)) {
        const uint64_t *header = pyfence_ring_word(pyfence_fifo_ring(fifo), position);

        pyfence_prefetch_read((uintptr_t)header + 64);
        empty = !pyfence_word(header);
    }
    leave(handle);
    return empty;
}

/* It serves signals before each try, so that Ctrl-C loses no message. */
static int get_answer(Handle *handle, Receipt *receipt)
{
    BriefSpin spin;

    if (expect_answer(handle) && begin_spin(&spin))
        while (keep_spinning(&spin)) {
            if (PyErr_CheckSignals() < 0)
                return RAISED;
            if (!seems_empty(handle))
                return get_now(handle, receipt);
        }
    return PYFENCE_TIMEOUT;
}

PYFENCE_HOT int get_within(Handle *handle, Receipt *receipt, int64_t patience)
{
    int status = patience < 0 ? DECLINE : get_now(handle, receipt);

    if (status == PYFENCE_TIMEOUT && patience > 2 * BRIEF_SPIN_NS)
        status = get_answer(handle, receipt);
    if (status == PYFENCE_TIMEOUT &&
        (status = await_fifo(handle, PYFENCE_FIFO_NONE, patience)) == PYFENCE_OK)
        status = get_now(handle, receipt);
    return status;
}

static PyObject *get_any(PARAMETERS)
{
    Receipt receipt = {NULL, 0, 0, NULL};
    PyObject *timeout;
    int status = optional(args, nargs, kwnames, 0, known.timeout, &timeout)
                     ? get_within((Handle *)self, &receipt, patience_of(timeout))
                     : DECLINE;

    return status == PYFENCE_OK || status == RAISED ? receipt.result
                                                    : decline(&fifo_calls[GET], ARGUMENTS);
}

/* The usual call, in a straight line: a short message is there already. */
static PyObject *get(PARAMETERS)
{
    Handle *handle = (Handle *)self;
    pyfence_guarded *guarded;
    PyObject *bytes = NULL;
    pyfence_record record;

    if (PYFENCE_RARELY(nargs || kwnames || !enter(handle)))
        return get_any(ARGUMENTS);
    guarded = handle->state;
    if (try_lock(handle, &guarded->consumer)) {
        if (pyfence_fifo_plain_message(&guarded->fifo, &record) && record.size < LONG_COPY) {
            if ((bytes = PyBytes_FromStringAndSize((char *)record.data, (Py_ssize_t)record.size)))
                pyfence_fifo_consume_to(&guarded->fifo, record.next);
            else
                PyErr_Clear();
        }
        pyfence_end_unlock(&guarded->consumer);
    }
    leave(handle);
    return bytes ? bytes : get_any(self, NULL, 0, NULL);
}

static PyObject *try_get(PARAMETERS)
{
    Receipt receipt = {NULL, 0, 0, NULL};
    int status = !nargs && !kwnames ? get_within((Handle *)self, &receipt, 0) : DECLINE;

    if (status == PYFENCE_TIMEOUT)
        Py_RETURN_NONE;
    return status == PYFENCE_OK || status == RAISED ? receipt.result
                                                    : decline(&fifo_calls[TRY_GET], ARGUMENTS);
}

static PyObject *get_many(PARAMETERS)
{
    Receipt receipt = {NULL, 0, 0, NULL};
    PyObject *timeout;
    int status = DECLINE;

    if (optional(args, nargs, kwnames, 1, known.timeout, &timeout) &&
        unsigned_of(args[0], &receipt.limit) && receipt.limit > 0) {
        receipt.result = PyList_New(0);
        status =
            receipt.result ? get_within((Handle *)self, &receipt, patience_of(timeout)) : RAISED;
    }
    if (status == PYFENCE_OK)
        return receipt.result;
    Py_XDECREF(receipt.result);
    return status == RAISED ? NULL : decline(&fifo_calls[GET_MANY], ARGUMENTS);
}

static PyObject *get_into(PARAMETERS)
{
    Buffer view;
    Receipt receipt = {NULL, 0, 0, &view};
    PyObject *timeout;
    int status = DECLINE;

    if (optional(args, nargs, kwnames, 1, known.timeout, &timeout) &&
        acquire_buffer(args[0], &view, true)) {
        status = get_within((Handle *)self, &receipt, patience_of(timeout));
        let_go(&view);
    }
    if (status == PYFENCE_OK)
        return PyLong_FromUnsignedLongLong(receipt.size);
    return status == RAISED ? NULL : decline(&fifo_calls[GET_INTO], ARGUMENTS);
}

/* Holds a contiguous array that has rows, and none of them empty. */
static bool acquire_rows(PyObject *array, Buffer *view, bool writable, pyfence_rows *rows)
{
    if (!acquire_buffer(array, view, writable))
        return false;
    if (view->len == 0 || view->exported.ndim == 0 || !view->exported.shape) {
        let_go(view);
        return false;
    }
    *rows = (pyfence_rows){{view->buf, 0, 0, NULL, NULL}, 0, 0, 0, 0};
    rows->count = (uint64_t)view->exported.shape[0];
    rows->first.itemsize = (uint64_t)view->len / rows->count;
    rows->stride = (int64_t)rows->first.itemsize;
    return true;
}

/* Sends rows or, given a batch, fills them. */
static int move_rows(Handle *handle, pyfence_rows *rows, pyfence_batch *batch)
{
    bool is_long = rows->count * pyfence_ring_span(rows->first.itemsize) >= LONG_COPY;
    PyThreadState *thread;
    int status;

    if (!enter(handle))
        return DECLINE;
    thread = is_long ? PyEval_SaveThread() : NULL;
    status = batch ? pyfence_rows_fill(handle->state, rows, batch)
                   : pyfence_rows_put(handle->state, rows);
    if (thread)
        PyEval_RestoreThread(thread);
    leave(handle);
    return is_long && PyErr_CheckSignals() < 0 ? RAISED : status;
}

/* What it cannot send soon is the business of Fifo._put_rows_from(). */
static PyObject *put_rows(PARAMETERS)
{
    Handle *handle = (Handle *)self;
    int status = PYFENCE_OK;
    PyObject *timeout;
    pyfence_rows rows;
    int64_t patience;
    Buffer view;

    if (!optional(args, nargs, kwnames, 1, known.timeout, &timeout) ||
        (patience = patience_of(timeout)) < 0 || !acquire_rows(args[0], &view, false, &rows))
        return decline(&fifo_calls[PUT_ROWS], ARGUMENTS);
    while (status == PYFENCE_OK && rows.done < rows.count)
        if ((status = move_rows(handle, &rows, NULL)) == PYFENCE_TIMEOUT)
            status = await_more_room(handle, rows.first.itemsize, timeout, &patience);
    let_go(&view);
    return sent_or_rest(self, status, (Py_ssize_t)rows.done, "_put_rows_from", args[0], timeout);
}

/* Consuming comes last, so that Ctrl-C during a long copy loses nothing. */
static int fill_rows(Handle *handle, pyfence_rows *rows)
{
    pyfence_batch batch;
    int status = move_rows(handle, rows, &batch);

    if (status != PYFENCE_OK)
        return status;
    if (!enter(handle))
        return DECLINE;
    status = pyfence_guarded_consume(handle->state, &batch);
    leave(handle);
    return status;
}

static PyObject *get_rows(PARAMETERS)
{
    Handle *handle = (Handle *)self;
    PyObject *timeout;
    pyfence_rows rows;
    int64_t patience;
    Buffer view;
    int status;

    if (!optional(args, nargs, kwnames, 1, known.timeout, &timeout) ||
        (patience = patience_of(timeout)) < 0 || !acquire_rows(args[0], &view, true, &rows))
        return decline(&fifo_calls[GET_ROWS], ARGUMENTS);
    if ((status = fill_rows(handle, &rows)) == PYFENCE_TIMEOUT &&
        (status = await_fifo(handle, PYFENCE_FIFO_NONE, patience)) == PYFENCE_OK)
        status = fill_rows(handle, &rows);
    let_go(&view);
    if (status == PYFENCE_OK)
        return PyLong_FromUnsignedLongLong(rows.done);
    return status == RAISED ? NULL : decline(&fifo_calls[GET_ROWS], ARGUMENTS);
}

static int pin_now(Handle *handle, pyfence_pin *pin, bool reserving, uint64_t size)
{
    uint64_t thread = PyThread_get_thread_ident();
    int status;

    if (!enter(handle))
        return DECLINE;
    status = reserving ? pyfence_guarded_reserve(handle->state, pin, thread, size)
                       : pyfence_guarded_borrow(handle->state, pin, thread);
    leave(handle);
    return status;
}

static int pin_within(Handle *handle, void *pin, bool reserving, uint64_t size, int64_t patience)
{
    int status = pin_now(handle, pin, reserving, size);

    if (status == PYFENCE_TIMEOUT) {
        uint64_t room = reserving ? pyfence_fifo_reserved_room(size) : PYFENCE_FIFO_NONE;

        if ((status = await_fifo(handle, room, patience)) == PYFENCE_OK)
            status = pin_now(handle, pin, reserving, size);
    }
    return status;
}

static int finish(Handle *handle, void *pin, uint64_t size, bool viewed)
{
    int status;

    if (size == UNSENT || !still_open(handle))
        return DECLINE;
    if ((status = pyfence_guarded_finish(pin, true, size, viewed)) == PYFENCE_OK)
        return PYFENCE_OK;
    Py_XDECREF(PyObject_CallMethod((PyObject *)handle, "_refuse_reservation", "i", status));
    return RAISED;
}

static const Lender lender = {pyfence_guarded_unpin, pin_within, finish, true};

typedef char pin_fits[sizeof(pyfence_pin) <= sizeof(Pin) ? 1 : -1];

static PyObject *reserve(PARAMETERS)
{
    PyObject *timeout;
    uint64_t size;

    if (optional(args, nargs, kwnames, 1, known.timeout, &timeout) && patience_of(timeout) >= 0 &&
        unsigned_of(args[0], &size) && size <= ((Handle *)self)->length)
        return new_block(&lender, self, size, timeout);
    return decline(&fifo_calls[RESERVE], ARGUMENTS);
}

static PyObject *borrow(PARAMETERS)
{
    PyObject *timeout;

    if (optional(args, nargs, kwnames, 0, known.timeout, &timeout) && patience_of(timeout) >= 0)
        return new_block(&lender, self, BORROWING, timeout);
    return decline(&fifo_calls[BORROW], ARGUMENTS);
}

Hot fifo_calls[] = {
    HOT("put", put),           HOT("try_put", try_put),   HOT("put_many", put_many),
    HOT("put_rows", put_rows), HOT("get", get),           HOT("try_get", try_get),
    HOT("get_many", get_many), HOT("get_into", get_into), HOT("get_rows", get_rows),
    HOT("reserve", reserve),   HOT("borrow", borrow),     HOT(NULL, NULL),
};
