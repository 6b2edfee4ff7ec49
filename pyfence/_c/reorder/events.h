/* The interpreter's events, which tell where a step ends and what a thread is about to call. They
 * come from sys.monitoring, or on Python 3.11 from a trace function. All need the GIL. */
#ifndef PYFENCE_REORDER_EVENTS_H
#define PYFENCE_REORDER_EVENTS_H

#include <Python.h>

#include "threads.h"

/* What a call does to memory. The first few values are fences: ACQUIRES, RELEASES and FULL. */
enum { CALL_PLAIN = 0, CALL_FENCE = 8, CALL_DEFERS, CALL_WAITS, CALL_OWN, CALL_OPAQUE };

/* Four functions of pyfence/_reorder, and the class of the memory orders. */
extern PyObject *events_kind_of, *events_file_of, *events_stop, *events_check_threads,
    *events_order;

bool events_set_up(void);

/* Begins every event. Returns NULL if the thread is to have no more of them for now. */
thread *event_begin(void);

/* Each of these completes one. Any event may leave an exception set, such as that of Ctrl-C. */
void event_step(thread *self);
void event_line(thread *self, PyObject *code, int line);
void event_call(thread *self, PyObject *callable, PyObject *first_argument);
void event_enter(thread *self);
void event_leave(thread *self);
void event_raise(thread *self);

/* Calls a method of an atomic, which orders as its last argument says and no more. */
PyObject *event_atomic(PyObject *method, enum atomic kind, PyObject *args, PyObject *keywords);

/* Puts the next pause off: there is a new mapping, process or thread. */
void events_expect_set_up(void);

/* Python 3.11 only. */
void trace_this_thread(bool on);
void trace_all_threads(void);

#endif
