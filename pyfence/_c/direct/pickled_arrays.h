/* numpy's arrays and scalars in the pickles of pickles.h, without numpy's headers.
 *
 *   array    numpy.ndarray(shape, "<f8", bytearray)
 *   scalar   operator.getitem(numpy.ndarray((), "<f8", bytearray), ())
 *
 * An array that does not fit into the text is a payload: it stays where it is until it is sent.
 */
#ifndef PYFENCE_PICKLED_ARRAYS_H
#define PYFENCE_PICKLED_ARRAYS_H

#include "direct.h"

#include "fifo.h"

enum { MOST_PAYLOADS = 16, MOST_SPANS = 3 * MOST_PAYLOADS + 3, LONGEST_LINK = 80 };

typedef struct {
    int count;
    struct {
        unsigned char *at; /* its place in the text */
        Buffer view;
        unsigned char link[LONGEST_LINK];
    } list[MOST_PAYLOADS];
} Payloads;

/* Takes KNOWN of _channels/arrays.py, and the two tables whose reducers must be obeyed. */
void know_arrays(PyObject *known_types, PyObject *registered, PyObject *forking);

/* Writes at `at`, and returns the new end. NULL for any other object, or if `end` is too near.
 * `payloads` may be NULL. */
unsigned char *write_array(PyObject *object, unsigned char *at, const unsigned char *end,
                           Payloads *payloads);

/* Cuts the text at its payloads and adds the links of _channels/payloads.py. Returns the count. */
uint64_t spans_of(const unsigned char *text, size_t size, Payloads *payloads,
                  pyfence_span spans[MOST_SPANS]);
void let_payloads_go(Payloads *payloads);

/* Reads what write_array() wrote, from after its first byte. It may let other threads run. */
PyObject *read_array(const unsigned char **at, const unsigned char *end);
const unsigned char *skip_link(const unsigned char *at, const unsigned char *end);

/* Has Python yet to tell what numpy's types are? */
bool arrays_are_unknown(void);

#endif
