/* Include this before a file of pyfence/_c/direct, to get its code for a Python without the GIL.
 *
 * No interpreter runs, since its own locks and counts would hide a lost ordering. So nothing is
 * counted, and the scenario defines whatever else of Python it reaches.
 */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#undef Py_GIL_DISABLED
#undef Py_BEGIN_CRITICAL_SECTION
#undef Py_END_CRITICAL_SECTION
#undef Py_DECREF
#undef Py_XDECREF
#undef Py_RETURN_NONE

#define Py_GIL_DISABLED 1
#define Py_BEGIN_CRITICAL_SECTION(object) (void)(object)
#define Py_END_CRITICAL_SECTION() (void)0
#define Py_DECREF(object) (void)(object)
#define Py_XDECREF(object) (void)(object)
#define Py_RETURN_NONE return NULL

/* What only an error reaches. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wunused-variable"
#undef PyObject_CallMethod
#define PyObject_CallMethod(...) (abort(), NULL)
#define PyErr_Format(...) (abort(), NULL)
#define PyErr_SetString(type, text) ((void)(text), abort())
#define PyErr_Clear() abort()

#include "scenario.h"
