#include "fifo_rows.h"

#include "handoff/strided.h"
#include "handoff/view.h"
#include "wait/sleep.h"

enum {
    RUN_BYTES = 8192, /* they stand on the stack, and a thread's may have only 32 KiB */
    STEP_BYTES = 1 << 20
};

static char *row_at(const pyfence_rows *rows, uint64_t number)
{
    return (char *)((uintptr_t)rows->first.data + (uintptr_t)((int64_t)number * rows->stride));
}

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static bool is_packed(const pyfence_footprint *row)
{
    return row->contiguous || !row->nbytes;
}

bool pyfence_rows_are_packed(const pyfence_rows *rows)
{
    pyfence_footprint row;

    return !pyfence_view_measure(&rows->first, &row) && is_packed(&row);
}

static uint64_t header_of(uint64_t size)
{
    return size << 8 | PYFENCE_RECORD_MESSAGE;
}

/* After a put, which has checked the FIFO and found out how far the consumer is: the further rows
 * that fit before the consumer and the ring's end need no checks of their own. False if fewer than
 * two do.
 *
 * Their records are framed on the stack and go into the ring as one block. The consumer's core has
 * those cache lines, and a long copy can overwrite whole lines without fetching them first.
 */
static bool put_run(pyfence_fifo *fifo, pyfence_rows *rows, uint64_t size, uint64_t most)
{
    pyfence_ring ring = pyfence_fifo_ring(fifo);
    uint64_t *write = &fifo->shared->write, position = pyfence_word(write);
    uint64_t span = pyfence_ring_span(size), vacant = ring.lap - (position - fifo->released), room;
    uintptr_t row = (uintptr_t)row_at(rows, rows->done), stride = (uintptr_t)rows->stride;
    uint64_t run[RUN_BYTES / 8], *record = run, count;

    if (!pyfence_ring_holds(ring, position) || !pyfence_ring_within(ring, fifo->released, position))
        return false;
    room = least(least(vacant, RUN_BYTES), ring.capacity - pyfence_ring_offset(ring, position));
    if (room < 8 || (count = least(most, (room - 8) / span)) < 2)
        return false;
    for (uint64_t i = 0; i < count; i++, row += stride, record += span / 8) {
        record[span / 8 - 1] = 0; /* or the padding would show the stack to the peer */
        record[0] = header_of(size);
        pyfence_copy(record + 1, (const void *)row, size);
    }
    *record = 0;
    pyfence_copy(pyfence_ring_payload(ring, position), run + 1, count * span);
    /* Publishes them all, since a reader comes to the others only through the first. Pairs with the
     * acquire in pyfence_ring_header(). */
    pyfence_atomic_u64_store(pyfence_ring_word(ring, position), run[0], PYFENCE_RELEASE);
    pyfence_word_set(write, position + count * span);
    rows->done += count;
    pyfence_wake(fifo->readable);
    return true;
}

static int put_packed(pyfence_fifo *fifo, pyfence_rows *rows, uint64_t size, uint64_t end)
{
    int status = PYFENCE_OK;

    while (rows->done < end &&
           (status = pyfence_fifo_put(fifo, row_at(rows, rows->done), size, 0)) == PYFENCE_OK)
        for (rows->done++; rows->done < end && put_run(fifo, rows, size, end - rows->done);) {
        }
    return status;
}

/* Plans the copy between a row with gaps and a message. Only its two addresses change later. */
static bool plan(pyfence_strided *copy, const pyfence_rows *rows, uint64_t size, bool filling)
{
    pyfence_view message = {NULL, 0, 0, NULL, NULL};

    message.data = rows->first.data, message.itemsize = size;
    return !pyfence_strided_plan(copy, filling ? &rows->first : &message,
                                 filling ? &message : &rows->first, false);
}

static int put_with_gaps(pyfence_fifo *fifo, pyfence_rows *rows, uint64_t size, uint64_t end)
{
    pyfence_strided copy;
    int status = plan(&copy, rows, size, false) ? PYFENCE_OK : PYFENCE_INVALID;
    void *slot;

    while (status == PYFENCE_OK && rows->done < end &&
           (status = pyfence_fifo_reserve(fifo, size, &slot, 0)) == PYFENCE_OK) {
        copy.to = slot, copy.from = row_at(rows, rows->done);
        pyfence_strided_copy(&copy);
        status = pyfence_fifo_commit(fifo, size);
        rows->done += status == PYFENCE_OK;
    }
    return status;
}

int pyfence_rows_put(pyfence_guarded *guarded, pyfence_rows *rows)
{
    pyfence_footprint row;
    uint64_t end;
    int status;

    if (pyfence_view_measure(&rows->first, &row))
        return PYFENCE_INVALID;
    end = least(rows->count, rows->done + STEP_BYTES / pyfence_ring_span(row.nbytes) + 1);
    pyfence_end_lock(&guarded->producer);
    status = (is_packed(&row) ? put_packed : put_with_gaps)(&guarded->fifo, rows, row.nbytes, end);
    pyfence_end_unlock(&guarded->producer);
    return status;
}

/* The messages from `position` on that stand one after the other and have a row's length. Where the
 * next one is does not depend on what is read, so the processor fetches many at once. */
static uint64_t fill_run(pyfence_ring ring, uint64_t position, pyfence_rows *rows, uint64_t size)
{
    uint64_t span = pyfence_ring_span(size), header = header_of(size);
    uint64_t room = ring.capacity - pyfence_ring_offset(ring, position) - 8;
    uint64_t most = least(rows->count - rows->done, room / span), count = 0;
    uintptr_t row = (uintptr_t)row_at(rows, rows->done), stride = (uintptr_t)rows->stride;

    for (; count < most && pyfence_ring_header(ring, position) == header; count++) {
        pyfence_copy((void *)row, pyfence_ring_payload(ring, position), size);
        position += span, row += stride;
    }
    rows->done += count;
    return position;
}

/* `copy` is NULL for packed rows. Only garbage goes on for more than a lap. */
static int fill(pyfence_fifo *fifo, pyfence_rows *rows, uint64_t size, pyfence_strided *copy,
                pyfence_batch *batch)
{
    pyfence_ring ring = pyfence_fifo_ring(fifo);
    pyfence_record record;
    const void *first;
    int status = pyfence_fifo_peek(fifo, &first, &rows->found, 0);

    if (status != PYFENCE_OK || rows->found != size)
        return status == PYFENCE_OK ? PYFENCE_TOO_SMALL : status;
    if ((batch->from = batch->to = pyfence_fifo_cursor(fifo)) == PYFENCE_FIFO_NONE)
        return PYFENCE_CORRUPT;
    while (rows->done < rows->count && pyfence_ring_read(ring, batch->to, &record) == PYFENCE_OK &&
           pyfence_ring_within(ring, batch->from, record.next) &&
           (!record.data || record.size == size)) {
        batch->to = record.next;
        if (record.data && copy) {
            copy->to = row_at(rows, rows->done++), copy->from = (const char *)record.data;
            pyfence_strided_copy(copy);
        } else if (record.data) {
            pyfence_copy(row_at(rows, rows->done++), record.data, size);
            batch->to = fill_run(ring, batch->to, rows, size);
        }
    }
    return rows->done ? PYFENCE_OK : PYFENCE_CORRUPT;
}

int pyfence_rows_fill(pyfence_guarded *guarded, pyfence_rows *rows, pyfence_batch *batch)
{
    pyfence_strided copy, *gaps = NULL;
    pyfence_footprint row;
    int status;

    if (pyfence_view_measure(&rows->first, &row) ||
        (!is_packed(&row) && !plan(gaps = &copy, rows, row.nbytes, true)))
        return PYFENCE_INVALID;
    rows->done = 0;
    pyfence_end_lock(&guarded->consumer);
    status = fill(&guarded->fifo, rows, row.nbytes, gaps, batch);
    pyfence_end_unlock(&guarded->consumer);
    return status;
}
