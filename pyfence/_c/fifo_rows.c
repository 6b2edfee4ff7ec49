#include "fifo_rows.h"

#include "handoff/strided.h"
#include "handoff/view.h"

enum {
    SPANS = 128,          /* rows for one wake-up at most */
    SPAN_BYTES = 1 << 16, /* likewise, so that a sleeping consumer starts early on long ones */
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

bool pyfence_rows_are_packed(const pyfence_rows *rows)
{
    pyfence_footprint row;

    return !pyfence_view_measure(&rows->first, &row) && (row.contiguous || !row.nbytes);
}

static int put_packed(pyfence_fifo *fifo, pyfence_rows *rows, uint64_t size, uint64_t end)
{
    uint64_t most = least(SPANS, SPAN_BYTES / pyfence_ring_span(size) + 1);
    pyfence_span spans[SPANS];
    int status = PYFENCE_OK;

    while (status == PYFENCE_OK && rows->done < end) {
        uint64_t count = least(most, end - rows->done), sent;

        for (uint64_t i = 0; i < count; i++)
            spans[i].data = row_at(rows, rows->done + i), spans[i].size = size;
        status = pyfence_fifo_put_many(fifo, spans, count, &sent, 0);
        rows->done += sent;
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
    status = (row.contiguous || !row.nbytes ? put_packed : put_with_gaps)(&guarded->fifo, rows,
                                                                          row.nbytes, end);
    pyfence_end_unlock(&guarded->producer);
    return status;
}

typedef struct {
    pyfence_rows *rows;
    uint64_t size;
    pyfence_strided *copy; /* NULL for packed rows */
} filling;

static int fill_row(void *context, const void *data, uint64_t size)
{
    const filling *it = context;
    char *row = row_at(it->rows, it->rows->done);

    if (size != it->size) {
        it->rows->found = size;
        return PYFENCE_TOO_SMALL;
    }
    if (it->copy) {
        it->copy->to = row, it->copy->from = data;
        pyfence_strided_copy(it->copy);
    } else {
        pyfence_copy(row, data, size);
    }
    it->rows->done++;
    return PYFENCE_OK;
}

int pyfence_rows_fill(pyfence_guarded *guarded, pyfence_rows *rows, pyfence_batch *batch)
{
    filling it = {NULL, 0, NULL};
    pyfence_footprint row;
    pyfence_strided copy;

    if (pyfence_view_measure(&rows->first, &row))
        return PYFENCE_INVALID;
    it.rows = rows, it.size = row.nbytes;
    if (!row.contiguous && row.nbytes && !plan(it.copy = &copy, rows, row.nbytes, true))
        return PYFENCE_INVALID;
    rows->done = 0;
    return pyfence_guarded_visit(guarded, fill_row, &it, rows->count, batch);
}
