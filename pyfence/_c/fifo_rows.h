/* The rows of an array as messages of a guarded FIFO, one each. Like the other guarded calls, these
 * do not wait for the other side. */
#ifndef PYFENCE_FIFO_ROWS_H
#define PYFENCE_FIFO_ROWS_H

#include "copy_engine.h"
#include "guarded_fifo.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct pyfence_rows {
    pyfence_view first; /* row 0. Each other has its shape, `stride` bytes after the one before. */
    int64_t stride;
    uint64_t count;
    uint64_t done;  /* how many have been sent, or filled */
    uint64_t found; /* the length of the message that did not match a row's */
} pyfence_rows;

/* Goes on from row `done`. It stops after about a mebibyte, so that the caller can serve signals:
 * PYFENCE_OK does not mean that all have gone. A row with gaps needs the room of a reservation. */
int pyfence_rows_put(pyfence_guarded *guarded, pyfence_rows *rows);

/* Fills rows from the first on, until a message has another length, and sets the batch's positions
 * for pyfence_guarded_consume(). PYFENCE_TOO_SMALL if the first message has another length. */
int pyfence_rows_fill(pyfence_guarded *guarded, pyfence_rows *rows, pyfence_batch *batch);

/* Is each row contiguous in C order? */
bool pyfence_rows_are_packed(const pyfence_rows *rows);

#ifdef __cplusplus
}
#endif

#endif
