/* Pickles of small built-in values: None, bool, int, float, str, bytes, tuple, list and dict.
 *
 * The pickle module spends most of a small object's time on setting up. These write and read
 * ordinary pickles of protocol 5 without that, and leave everything else to it.
 */
#ifndef PYFENCE_PICKLES_H
#define PYFENCE_PICKLES_H

#include "direct.h"

enum { SMALL_PICKLE = 4096 };

/* Returns the length, or 0 if the object is not that simple. Sets no exception. */
size_t pickle_small(PyObject *object, unsigned char buffer[SMALL_PICKLE]);

/* Names the functions that unpickle the rest: most messages, and those worth huge pages. */
void unpickle_with(PyObject *usual, PyObject *large);

/* What pickle.loads() gives for these bytes, which no other process can change. */
PyObject *unpickle(const unsigned char *data, size_t size);
PyObject *unpickle_bytes(PyObject *bytes, uint64_t size); /* or a memoryview */

#endif
