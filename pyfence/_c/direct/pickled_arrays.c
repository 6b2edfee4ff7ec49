#include "pickled_arrays.h"

#include "opcodes.h"
#include "os/memory.h"

#define GETITEM "c_operator\ngetitem\n"
#define NDARRAY "cnumpy\nndarray\n("
#define END_OF_ARRAY "\x87R"
#define END_OF_SCALAR ")\x86R"
#define LINK_MARK "pf"
#define LENGTH(text) (sizeof text - 1)

enum { MOST_DIMENSIONS = 8, LONGEST_FRAME = 128, MOST_INLINE = 1024 };
enum { LINKED_FROM = 65536, ALIGNMENT = 64, SHORTEST_LINK = 14 };

/* An entry of `types`, which has each under its code, its scalar type and the type of its dtype.
 * The code is dtype.str as a number. ndarray itself maps to None. */
enum { DTYPE, SCALAR_TYPE, ARRAY_TYPE, CODE, ITEM_SIZE };

static PyObject *types, *reducers[2];

void know_arrays(PyObject *known_types, PyObject *registered, PyObject *forking)
{
    types = Py_NewRef(known_types);
    reducers[0] = Py_NewRef(registered);
    reducers[1] = Py_NewRef(forking);
}

bool arrays_are_unknown(void)
{
    return PyDict_Size(types) == 0;
}

static uint64_t number_in(PyObject *entry, int field)
{
    return PyLong_AsUnsignedLong(PyTuple_GetItem(entry, field));
}

/* As numpy/arrayscalars.h lays out each of these types. */
static void *value_of(PyObject *scalar)
{
    return scalar + 1;
}

PYFENCE_HOT unsigned char *put(unsigned char *at, const void *data, size_t size)
{
    pyfence_copy(at, data, size);
    return at + size;
}

PYFENCE_HOT unsigned char *put_number(unsigned char *at, uint64_t number, int length)
{
    for (int i = 0; i < length; i++)
        *at++ = (unsigned char)(number >> 8 * i);
    return at;
}

PYFENCE_HOT uint64_t number_at(const unsigned char *at, int length)
{
    uint64_t number = 0;

    for (int i = 0; i < length; i++)
        number |= (uint64_t)at[i] << 8 * i;
    return number;
}

/* All that comes before the items. */
static unsigned char *put_head(unsigned char *at, PyObject *entry, int dimensions,
                               const Py_ssize_t *shape, uint64_t size)
{
    uint64_t code = number_in(entry, CODE);
    int length = code >> 24 ? 4 : 3;

    at = put(at, NDARRAY, LENGTH(NDARRAY));
    for (int i = 0; i < dimensions; i++)
        at = put_number(at, BININT | (uint64_t)shape[i] << 8, 5);
    at = put_number(at, TUPLE | SHORT_BINUNICODE << 8 | (uint64_t)length << 16, 3);
    at = put_number(at, code, length);
    *at++ = BYTEARRAY8;
    return put_number(at, size, 8);
}

static unsigned char *write_scalar(PyObject *scalar, PyObject *entry, unsigned char *at)
{
    uint64_t size = number_in(entry, ITEM_SIZE);

    at = put_head(put(at, GETITEM, LENGTH(GETITEM)), entry, 0, NULL, size);
    at = put(at, value_of(scalar), (size_t)size);
    return put(at, END_OF_ARRAY END_OF_SCALAR, LENGTH(END_OF_ARRAY END_OF_SCALAR));
}

/* A look at any other owner of an array's memory might run Python code. */
static bool is_private(PyObject *array)
{
    PyObject *owner = Py_NewRef(array);
    bool plain;

    while (owner && Py_TYPE(owner) == Py_TYPE(array)) {
        PyObject *base = PyObject_GetAttr(owner, known.base);

        Py_DECREF(owner);
        owner = base;
    }
    plain = owner && (owner == Py_None || PyByteArray_CheckExact(owner));
    Py_XDECREF(owner);
    return plain;
}

/* An equal dtype is not enough, since it may have metadata. */
static PyObject *entry_of(PyObject *array)
{
    PyObject *dtype = PyObject_GetAttr(array, known.dtype);
    PyObject *entry = dtype ? PyDict_GetItem(types, (PyObject *)Py_TYPE(dtype)) : NULL;

    if (entry && PyTuple_GetItem(entry, DTYPE) != dtype)
        entry = NULL;
    Py_XDECREF(dtype);
    return entry;
}

static bool has_usual_shape(const Py_buffer *view)
{
    for (int i = 0; i < view->ndim; i++)
        if (view->shape[i] > INT32_MAX)
            return false;
    return view->len > 0 && view->ndim <= MOST_DIMENSIONS && !view->readonly;
}

static unsigned char *write_ndarray(PyObject *array, unsigned char *at, size_t room,
                                    Payloads *payloads)
{
    bool may_stay = payloads && payloads->count < MOST_PAYLOADS, stays;
    Buffer own, *view = may_stay ? &payloads->list[payloads->count].view : &own;
    PyObject *entry = entry_of(array);
    size_t size;

    if (!entry || !is_private(array) || !acquire_buffer(array, view, false)) {
        PyErr_Clear();
        return NULL;
    }
    size = (size_t)view->len;
    stays = may_stay && (size > MOST_INLINE || size > room);
    if (!has_usual_shape(&view->exported) || (!stays && size > room)) {
        let_go(view);
        return NULL;
    }
    at = put_head(at, entry, view->exported.ndim, view->exported.shape, size);
    if (stays) {
        payloads->list[payloads->count++].at = at;
    } else {
        at = put(at, view->buf, size);
        let_go(view);
    }
    return put(at, END_OF_ARRAY, LENGTH(END_OF_ARRAY));
}

unsigned char *write_array(PyObject *object, unsigned char *at, const unsigned char *end,
                           Payloads *payloads)
{
    PyObject *type = (PyObject *)Py_TYPE(object), *entry;

    /* Another metaclass might hash or compare in Python. */
    if (!PyType_CheckExact(type) || end - at < LONGEST_FRAME ||
        !(entry = PyDict_GetItem(types, type)) || PyDict_GetItem(reducers[0], type) ||
        PyDict_GetItem(reducers[1], type))
        return NULL;
    if (entry == Py_None)
        return write_ndarray(object, at, (size_t)(end - at) - LONGEST_FRAME, payloads);
    return PyTuple_GetItem(entry, SCALAR_TYPE) == type ? write_scalar(object, entry, at) : NULL;
}

static pyfence_span make_link(unsigned char *link, uint64_t position, uint64_t distance)
{
    uint64_t size = SHORTEST_LINK + (0 - (position + SHORTEST_LINK + distance)) % ALIGNMENT;
    unsigned char *at = put_number(link, SHORT_BINBYTES | (size - 3) << 8, 2);

    memset(at, 0, (size_t)size - 2);
    put_number(put(at, LINK_MARK, LENGTH(LINK_MARK)) + 1, distance, 8);
    link[size - 1] = POP;
    return (pyfence_span){link, size};
}

uint64_t spans_of(const unsigned char *text, size_t size, Payloads *payloads,
                  pyfence_span spans[MOST_SPANS])
{
    const unsigned char *from = text + 2;
    uint64_t position = 2, distance = 0; /* of the next link, and from there */
    pyfence_span *next = spans, *link;

    *next++ = (pyfence_span){text, 2};
    *(link = next++) = (pyfence_span){text, 0};
    for (int i = 0; i < payloads->count; from = payloads->list[i++].at) {
        const Buffer *view = &payloads->list[i].view;

        *next = (pyfence_span){from, (uint64_t)(payloads->list[i].at - from)};
        distance += next++->size;
        *next++ = (pyfence_span){view->buf, (uint64_t)view->len};
        if (view->len < LINKED_FROM) {
            distance += (uint64_t)view->len;
            continue;
        }
        *link = make_link(payloads->list[i].link, position, distance);
        position += link->size + distance + (uint64_t)view->len;
        distance = 0;
        *(link = next++) = (pyfence_span){text, 0};
    }
    *next++ = (pyfence_span){from, (uint64_t)(text + size - from)};
    return (uint64_t)(next - spans);
}

void let_payloads_go(Payloads *payloads)
{
    while (payloads->count > 0)
        let_go(&payloads->list[--payloads->count].view);
}

const unsigned char *skip_link(const unsigned char *at, const unsigned char *end)
{
    return end - at > LINKED_FROM && at[0] == SHORT_BINBYTES && at[2 + at[1]] == POP
               ? at + 3 + at[1]
               : at;
}

PYFENCE_HOT bool skip(const unsigned char **at, const unsigned char *end, const char *text,
                      size_t length)
{
    if ((size_t)(end - *at) < length || memcmp(*at, text, length))
        return false;
    *at += length;
    return true;
}

#define SKIP(at, end, text) skip(at, end, text, LENGTH(text))

typedef struct {
    PyObject *entry;
    int dimensions;
    const unsigned char *shape, *items;
    uint64_t size;
} Parsed;

static bool parse(const unsigned char **from, const unsigned char *end, Parsed *it)
{
    const unsigned char *at = *from;
    PyObject *code;
    int length;

    if (!SKIP(&at, end, NDARRAY))
        return false;
    for (it->shape = at, it->dimensions = 0; end - at >= 5 && *at == BININT; at += 5)
        if (++it->dimensions > MOST_DIMENSIONS)
            return false;
    if (end - at < 16 || at[0] != TUPLE || at[1] != SHORT_BINUNICODE || (length = at[2]) > 4 ||
        at[3 + length] != BYTEARRAY8)
        return false;
    if (!(code = PyLong_FromUnsignedLongLong(number_at(at + 3, length))))
        return false;
    it->entry = PyDict_GetItem(types, code);
    Py_DECREF(code);
    it->size = number_at(at + 4 + length, 8);
    it->items = at + 12 + length;
    if (!it->entry || it->size > (uint64_t)(end - it->items))
        return false;
    *from = skip_link(it->items + it->size, end);
    return SKIP(from, end, END_OF_ARRAY);
}

static PyObject *make_scalar(const Parsed *it)
{
    PyTypeObject *type = (PyTypeObject *)PyTuple_GetItem(it->entry, SCALAR_TYPE);
    PyObject *scalar;

    if (it->dimensions || it->size != number_in(it->entry, ITEM_SIZE))
        return NULL;
    if ((number_in(it->entry, CODE) >> 8 & 0xFF) == 'b') /* of which there are only two */
        return PyObject_CallFunctionObjArgs((PyObject *)type, *it->items ? Py_True : Py_False,
                                            NULL);
    if ((scalar = PyType_GenericAlloc(type, 0)))
        pyfence_copy(value_of(scalar), it->items, it->size);
    return scalar;
}

static PyObject *copy_items(const Parsed *it)
{
    PyObject *items = PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)it->size);
    PyThreadState *thread;
    char *into;

    if (!items)
        return NULL;
    into = PyByteArray_AsString(items);
    thread = it->size < LONG_COPY ? NULL : PyEval_SaveThread();
    pyfence_os_expect_filling(into, it->size);
    pyfence_copy(into, it->items, it->size);
    if (thread)
        PyEval_RestoreThread(thread);
    return items;
}

static PyObject *make_array(const Parsed *it)
{
    PyObject *shape = PyTuple_New(it->dimensions), *items = NULL, *array = NULL;
    bool ready = shape != NULL;

    for (int i = 0; ready && i < it->dimensions; i++) {
        PyObject *length = PyLong_FromLong((int32_t)(uint32_t)number_at(it->shape + 5 * i + 1, 4));

        ready = length && PyTuple_SetItem(shape, i, length) == 0;
    }
    if (ready && (items = copy_items(it)))
        array = PyObject_CallFunctionObjArgs(PyTuple_GetItem(it->entry, ARRAY_TYPE), shape,
                                             PyTuple_GetItem(it->entry, DTYPE), items, NULL);
    Py_XDECREF(shape);
    Py_XDECREF(items);
    return array;
}

PyObject *read_array(const unsigned char **at, const unsigned char *end)
{
    bool is_scalar;
    Parsed it;

    --*at;
    is_scalar = SKIP(at, end, GETITEM);
    if (!parse(at, end, &it))
        return NULL;
    if (!is_scalar)
        return make_array(&it);
    return SKIP(at, end, END_OF_SCALAR) ? make_scalar(&it) : NULL;
}
