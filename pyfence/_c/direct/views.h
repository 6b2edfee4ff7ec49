/* Views of messages in place, and the `with` blocks of reserve() and borrow(), for any class that
 * lends its messages. _core/views.py says what such a class provides. */
#ifndef PYFENCE_DIRECT_VIEWS_H
#define PYFENCE_DIRECT_VIEWS_H

#include "direct.h"

/* Room for the struct that keeps a message in place. Each such struct begins like this one. */
typedef struct {
    void *data;
    uint64_t size;
    uint64_t rest[10];
} Pin;

/* What the views of one message have as their `.obj`. */
typedef struct {
    PyObject ob_base;
    Pin pin;
    void (*unpin)(void *pin); /* safe on a pin that is still zeroed */
    PyObject *lease;          /* or NULL, if the pin keeps its memory by itself */
    uint32_t holds;           /* one while it is a Python object, and one while its block is open */
    bool readonly;
} Owner;

Owner *new_owner(void (*unpin)(void *pin));
PyObject *owner_view(Owner *owner, bool readonly);

/* In place of a size: a block that borrows, and a reservation that is given up. */
#define BORROWING UINT64_MAX
#define UNSENT UINT64_MAX

/* A class's fast paths. Any status but PYFENCE_OK and RAISED leaves the work to its methods. */
typedef struct {
    void (*unpin)(void *pin);
    int (*take)(Handle *handle, void *pin, bool reserving, uint64_t size, int64_t patience);
    int (*finish)(Handle *handle, void *pin, uint64_t size, bool viewed);
    bool keeps_lease;
} Lender;

/* `timeout` may be NULL. */
PyObject *new_block(const Lender *lender, PyObject *handle, uint64_t size, PyObject *timeout);

int add_views(PyObject *module, PyObject *handle_type);

#endif
