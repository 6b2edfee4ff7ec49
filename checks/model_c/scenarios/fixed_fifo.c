/* The inline calls of fixed_fifo.h, for records of one word. */
#include "fixed_fifo.h"

int pyfence_word_put(pyfence_fixed_fifo *fifo, uint64_t word)
{
    return pyfence_fixed_fifo_put(fifo, &word, sizeof word, PYFENCE_FOREVER);
}

/* The word, or minus the status. */
int pyfence_word_get(pyfence_fixed_fifo *fifo)
{
    uint64_t word;
    int status = pyfence_fixed_fifo_get(fifo, &word, sizeof word, PYFENCE_FOREVER);

    return status == PYFENCE_OK ? (int)word : -status;
}
