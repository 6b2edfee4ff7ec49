#include "guarded_fifo.h"

#include "wait/sleep.h"

static int locked(void *end)
{
    return pyfence_end_try_lock(end) ? PYFENCE_OK : PYFENCE_TIMEOUT;
}

void pyfence_end_lock(pyfence_end *end)
{
    pyfence_timer timer = pyfence_timer_of(PYFENCE_FOREVER);

    if (!pyfence_end_try_lock(end))
        pyfence_sleep_until(NULL, locked, end, &timer);
}

static int unlock(pyfence_end *end, int status)
{
    pyfence_end_unlock(end);
    return status;
}

/* Tells the FIFO which is now the oldest pin of this end. */
static void hold(pyfence_guarded *guarded, const pyfence_end *end)
{
    uint64_t position = end->oldest ? end->oldest->position : PYFENCE_FIFO_NONE;

    if (end == &guarded->producer)
        pyfence_fifo_hold_written(&guarded->fifo, position);
    else
        pyfence_fifo_hold_read(&guarded->fifo, position);
}

static void link_pin(pyfence_guarded *guarded, pyfence_end *end, pyfence_pin *pin, const void *data,
                     uint64_t position)
{
    pin->data = data;
    pin->guarded = guarded;
    pin->position = position;
    pin->forks = guarded->forks;
    pin->end = end;
    pin->older = end->newest;
    *(pin->older ? &pin->older->newer : &end->oldest) = pin;
    end->newest = pin;
    end->pins++;
    if (!pin->older)
        hold(guarded, end);
}

static const pyfence_pin *oldest_of(const pyfence_end *end, uint64_t thread)
{
    const pyfence_pin *pin = end->oldest;

    while (pin && pin->thread != thread)
        pin = pin->newer;
    return pin;
}

static uint64_t room_for(uint64_t size, bool reserving)
{
    return reserving ? pyfence_fifo_reserved_room(size) : size;
}

bool pyfence_guarded_reuse(pyfence_guarded *guarded, const pyfence_guarded *fresh)
{
    if (guarded->fifo.capacity != fresh->fifo.capacity ||
        guarded->fifo.readable != fresh->fifo.readable)
        return false;
    pyfence_end_lock(&guarded->producer);
    guarded->fifo.released = fresh->fifo.released; /* the FIFO may have been made anew */
    pyfence_end_unlock(&guarded->producer);
    return true;
}

void pyfence_guarded_forget(pyfence_guarded *guarded)
{
    pyfence_fifo *fifo = &guarded->fifo;

    guarded->producer = (pyfence_end){.pins = guarded->producer.pins};
    guarded->consumer = (pyfence_end){.pins = guarded->consumer.pins};
    fifo->reserved = fifo->write_hold = fifo->read_hold = PYFENCE_FIFO_NONE;
    guarded->forks++;
}

int pyfence_guarded_put(pyfence_guarded *guarded, const pyfence_span *messages, uint64_t count,
                        uint64_t *sent)
{
    uint64_t more;
    int status;

    pyfence_end_lock(&guarded->producer);
    status = pyfence_fifo_put_many(&guarded->fifo, messages + *sent, count - *sent, &more, 0);
    *sent += more;
    return unlock(&guarded->producer, status);
}

int pyfence_guarded_put_one(pyfence_guarded *guarded, const char *data, uint64_t size)
{
    pyfence_end_lock(&guarded->producer);
    return unlock(&guarded->producer, pyfence_fifo_put(&guarded->fifo, data, size, 0));
}

int pyfence_guarded_get(pyfence_guarded *guarded, void *buffer, uint64_t room, uint64_t *size)
{
    pyfence_end_lock(&guarded->consumer);
    return unlock(&guarded->consumer, pyfence_fifo_get(&guarded->fifo, buffer, room, size, 0));
}

static int add_to_batch(void *context, const void *data, uint64_t size)
{
    pyfence_batch *batch = context;

    batch->size += size;
    if (++batch->count <= batch->most && batch->size <= batch->room) {
        pyfence_copy(batch->bytes + batch->size - size, data, size);
        batch->offsets[batch->count] = batch->size;
    }
    return PYFENCE_OK;
}

int pyfence_guarded_copy(pyfence_guarded *guarded, pyfence_batch *batch, uint64_t limit)
{
    int status;

    batch->size = batch->count = batch->offsets[0] = 0;
    pyfence_end_lock(&guarded->consumer);
    status = pyfence_fifo_peek_many(&guarded->fifo, add_to_batch, batch, limit, &batch->to);
    batch->from = pyfence_word(&guarded->fifo.shared->read);
    pyfence_end_unlock(&guarded->consumer);
    return batch->count > batch->most || batch->size > batch->room ? PYFENCE_TOO_SMALL : status;
}

int pyfence_guarded_consume(pyfence_guarded *guarded, const pyfence_batch *batch)
{
    pyfence_fifo *fifo = &guarded->fifo;

    pyfence_end_lock(&guarded->consumer);
    if (pyfence_word(&fifo->shared->read) != batch->from)
        return unlock(&guarded->consumer, PYFENCE_STATE);
    return unlock(&guarded->consumer, pyfence_fifo_consume_to(fifo, batch->to));
}

int pyfence_guarded_copy_short(pyfence_guarded *guarded, pyfence_short_batch *one,
                               int64_t timeout_ns)
{
    pyfence_batch batch = {NULL, NULL, sizeof one->bytes, 1, 0, 0, 0, 0};
    uint64_t offsets[2];
    int status;

    batch.bytes = one->bytes, batch.offsets = offsets;
    if ((status = pyfence_guarded_copy(guarded, &batch, 1)) == PYFENCE_TIMEOUT && timeout_ns &&
        pyfence_fifo_wait_message(&guarded->fifo, timeout_ns) == PYFENCE_OK)
        status = pyfence_guarded_copy(guarded, &batch, 1);
    if (status != PYFENCE_OK)
        return -1;
    one->batch.from = batch.from, one->batch.to = batch.to;
    return (int)batch.size;
}

int pyfence_guarded_consume_short(pyfence_guarded *guarded, const pyfence_short_batch *one)
{
    return pyfence_guarded_consume(guarded, &one->batch);
}

int pyfence_guarded_shutdown(pyfence_guarded *guarded)
{
    pyfence_end_lock(&guarded->producer); /* so that no put of this process overlaps it */
    return unlock(&guarded->producer, pyfence_fifo_shutdown(&guarded->fifo));
}

int pyfence_guarded_borrow(pyfence_guarded *guarded, pyfence_pin *pin, uint64_t thread)
{
    pyfence_fifo *fifo = &guarded->fifo;
    const void *data;
    int status;

    pyfence_end_lock(&guarded->consumer);
    status = pyfence_fifo_peek(fifo, &data, &pin->size, 0);
    if (status == PYFENCE_OK) {
        pin->thread = thread;
        link_pin(guarded, &guarded->consumer, pin, data, pyfence_word(&fifo->shared->read));
        pyfence_fifo_consume(fifo);
    }
    return unlock(&guarded->consumer, status);
}

int pyfence_guarded_reserve(pyfence_guarded *guarded, pyfence_pin *pin, uint64_t thread,
                            uint64_t size)
{
    void *data;
    int status;

    pyfence_end_lock(&guarded->producer);
    status = pyfence_fifo_reserve(&guarded->fifo, size, &data, 0);
    if (status == PYFENCE_OK) {
        pin->size = size;
        pin->thread = thread;
        link_pin(guarded, &guarded->producer, pin, data, guarded->fifo.reserved_at);
        guarded->producer.open = pin;
    }
    return unlock(&guarded->producer, status);
}

int pyfence_guarded_finish(pyfence_pin *pin, bool publish, uint64_t size, bool viewed)
{
    pyfence_guarded *guarded = pin->guarded;
    pyfence_fifo *fifo = &guarded->fifo;
    int status;

    pyfence_end_lock(&guarded->producer);
    if (guarded->producer.open != pin)
        return unlock(&guarded->producer, PYFENCE_STATE);
    guarded->producer.open = NULL;
    if (viewed)
        status = pyfence_fifo_commit_held(fifo, publish ? size : PYFENCE_FIFO_NONE);
    else
        status = publish ? pyfence_fifo_commit(fifo, size) : pyfence_fifo_cancel(fifo);
    return unlock(&guarded->producer, status);
}

static void unlink_pin(pyfence_guarded *guarded, pyfence_end *end, const pyfence_pin *pin)
{
    if (end->open == pin) {
        end->open = NULL;
        pyfence_fifo_cancel(&guarded->fifo);
    }
    *(pin->older ? &pin->older->newer : &end->oldest) = pin->newer;
    *(pin->newer ? &pin->newer->older : &end->newest) = pin->older;
    if (!pin->older)
        hold(guarded, end);
}

void pyfence_guarded_unpin(void *untyped)
{
    pyfence_pin *pin = untyped;
    pyfence_end *end = pin->end;

    if (!end)
        return;
    pyfence_end_lock(end);
    if (pin->forks == pin->guarded->forks)
        unlink_pin(pin->guarded, end, pin);
    pin->end = NULL;
    end->pins--;
    pyfence_end_unlock(end);
}

static bool has_pins(pyfence_end *end)
{
    pyfence_end_lock(end);
    return unlock(end, end->pins > 0);
}

bool pyfence_guarded_viewed(pyfence_guarded *guarded)
{
    return has_pins(&guarded->producer) || has_pins(&guarded->consumer);
}

int pyfence_guarded_why_full(pyfence_guarded *guarded, uint64_t thread, uint64_t size,
                             bool reserving)
{
    pyfence_end *ends[] = {&guarded->producer, &guarded->consumer};
    int status = PYFENCE_OK;

    for (int i = 0; i < 2 && status == PYFENCE_OK; i++) {
        const pyfence_pin *pin;

        pyfence_end_lock(ends[i]);
        pin = oldest_of(ends[i], thread);
        if (ends[i]->open && ends[i]->open->thread == thread)
            status = PYFENCE_STATE;
        else if (pin &&
                 pyfence_fifo_hold_blocks(&guarded->fifo, pin->position, room_for(size, reserving)))
            status = PYFENCE_INVALID;
        pyfence_end_unlock(ends[i]);
    }
    return status;
}

int pyfence_guarded_why_empty(pyfence_guarded *guarded, uint64_t thread)
{
    pyfence_end *ends[] = {&guarded->producer, &guarded->consumer};
    int status = PYFENCE_OK;

    for (int i = 0; i < 2; i++) {
        const pyfence_pin *pin;

        pyfence_end_lock(ends[i]);
        pin = oldest_of(ends[i], thread);
        if (pin && pyfence_fifo_hold_starves(&guarded->fifo, pin->position))
            status = PYFENCE_INVALID;
        pyfence_end_unlock(ends[i]);
    }
    return status;
}

static int not_reserved(void *context)
{
    pyfence_end *end = context;

    if (!pyfence_end_try_lock(end))
        return PYFENCE_TIMEOUT;
    return unlock(end, end->open ? PYFENCE_TIMEOUT : PYFENCE_OK);
}

int pyfence_guarded_wait_room(pyfence_guarded *guarded, uint64_t size, bool reserving,
                              int64_t timeout_ns)
{
    pyfence_timer timer = pyfence_timer_of(timeout_ns);

    if (not_reserved(&guarded->producer) != PYFENCE_OK)
        return pyfence_sleep_until(NULL, not_reserved, &guarded->producer, &timer);
    return pyfence_fifo_wait_room(&guarded->fifo, room_for(size, reserving), timeout_ns);
}

int pyfence_guarded_wait_message(pyfence_guarded *guarded, int64_t timeout_ns)
{
    return pyfence_fifo_wait_message(&guarded->fifo, timeout_ns);
}
