/* Pickles of small built-in values: None, bool, int, float, str, bytes, tuple, list and dict, and
 * of numpy's arrays and scalars among them.
 *
 * The pickle module spends most of a small object's time on setting up. These write and read
 * ordinary pickles of protocol 5 without that, and leave everything else to it.
 */
#ifndef PYFENCE_PICKLES_H
#define PYFENCE_PICKLES_H

#include "pickled_arrays.h"

enum { SMALL_PICKLE = 4096 };

/* Returns the length, or 0 if the object is not that simple. Sets no exception. Either way it may
 * add to `payloads`, unless that is NULL. */
size_t pickle_small(PyObject *object, unsigned char buffer[SMALL_PICKLE], Payloads *payloads);

/* Names the functions that unpickle the rest: pickle.loads, and pyfence's own for the messages that
 * are worth huge pages or bring the first array. */
void unpickle_with(PyObject *usual, PyObject *complete);
bool is_unpickler(PyObject *function);

/* What pickle.loads() gives for these bytes. `message` is an object that has them, or NULL. */
PyObject *unpickle(const unsigned char *data, size_t size, PyObject *message);

#endif
