/* The types of numpy, which the first thread to need them looks up for all. */
#include "free_threaded.h"

static PyTypeObject ndarray;

#undef PyByteArray_CheckExact
#undef PyType_Check
#undef PyObject_TypeCheck
#define PyByteArray_CheckExact(object) false
#define PyType_Check(object) true
#define PyObject_TypeCheck(object, type) (Py_TYPE(object) == (type))
#define PyDict_GetItem(modules, name) ((PyObject *)&ndarray)
#define PyObject_GetAttrString(module, name) ((void)(name), (module))

#include "direct/arguments.c"

static void recognise_an_array(void)
{
    PyObject array = {.ob_type = &ndarray};

    REQUIRE(is_numpy(&array, ARRAY_OR_SCALAR));
}

void scenarios(void)
{
    scenario_in_turn(recognise_an_array, recognise_an_array);
}
