#include "pickles.h"

#include "opcodes.h"
#include "os/memory.h"

enum { DEEPEST = 16, LONGEST_STACK = 256, LONGEST_OPERATION = 10 };
enum { MOST_WRITTEN = 255, SLOTS = 512, MOST_REPEATED = 64 };

/* An object that stands twice must arrive as one. The pickle module puts each into its memo as it
 * goes. Repeats are rare, so here that operation is inserted when one turns up. */
typedef struct {
    PyObject *object;
    unsigned char *end; /* of its operations */
    int memo;           /* its index there, or -1 */
} written;

typedef struct {
    unsigned char *at, *end; /* one more operation always fits at `end` */
    Payloads *payloads;      /* or NULL */
    int depth, count, repeated;
    uint8_t slots[SLOTS]; /* a hash table of positions in `list`, plus 1. Set up by the first use */
    written list[MOST_WRITTEN];
} writer;

PYFENCE_HOT bool emit(writer *w, int opcode, uint64_t argument, int length)
{
    if (w->at > w->end)
        return false;
    *w->at++ = (unsigned char)opcode;
    for (int i = 0; i < length; i++)
        w->at[i] = (unsigned char)(argument >> 8 * i);
    w->at += length;
    return true;
}

static bool write_text(writer *w, int brief, int lengthy, const char *text, Py_ssize_t size)
{
    if (size > w->end - w->at)
        return false;
    if (size < 256)
        emit(w, brief, (uint64_t)size, 1);
    else
        emit(w, lengthy, (uint64_t)size, 4);
    pyfence_copy(w->at, text, (uint64_t)size);
    w->at += size;
    return true;
}

static bool write_str(writer *w, PyObject *object)
{
    Py_ssize_t size = PyUnicode_GetLength(object);
    const char *text = size <= SMALL_PICKLE ? PyUnicode_AsUTF8AndSize(object, &size) : NULL;

    if (!text)
        PyErr_Clear(); /* a lone surrogate */
    return text && write_text(w, SHORT_BINUNICODE, BINUNICODE, text, size);
}

static bool write_int(writer *w, PyObject *object)
{
    int overflow;
    long long value = PyLong_AsLongLongAndOverflow(object, &overflow);

    if (overflow)
        return false;
    if (value >= 0 && value < 256)
        return emit(w, BININT1, (uint64_t)value, 1);
    if (value >= INT32_MIN && value <= INT32_MAX)
        return emit(w, BININT, (uint64_t)value, 4);
    return emit(w, LONG1, 0, 0) && emit(w, 8, (uint64_t)value, 8);
}

/* A float is the one thing that a pickle has with its high byte first. */
static uint64_t reversed(uint64_t bits)
{
    bits = (bits & UINT64_C(0x00FF00FF00FF00FF)) << 8 | (bits >> 8 & UINT64_C(0x00FF00FF00FF00FF));
    bits =
        (bits & UINT64_C(0x0000FFFF0000FFFF)) << 16 | (bits >> 16 & UINT64_C(0x0000FFFF0000FFFF));
    return bits << 32 | bits >> 32;
}

static bool write_object(writer *w, PyObject *object);

static bool write_tuple(writer *w, PyObject *tuple)
{
    Py_ssize_t size = Py_SIZE(tuple);

    if (size > LONGEST_STACK || (size > 3 && !emit(w, MARK, 0, 0)))
        return false;
    for (Py_ssize_t i = 0; i < size; i++)
        if (!write_object(w, PyTuple_GetItem(tuple, i)))
            return false;
    return emit(w, size > 3 ? TUPLE : size ? TUPLE1 + (int)size - 1 : EMPTY_TUPLE, 0, 0);
}

static bool write_items(writer *w, PyObject *object, bool list)
{
    PyObject *key, *value;
    Py_ssize_t i = 0;

    if (!emit(w, list ? EMPTY_LIST : EMPTY_DICT, MARK, 1))
        return false;
    for (; list && i < Py_SIZE(object); i++)
        if (!write_object(w, PyList_GetItem(object, i)))
            return false;
    while (!list && PyDict_Next(object, &i, &key, &value))
        if (!write_object(w, key) || !write_object(w, value))
            return false;
    return emit(w, list ? APPENDS : SETITEMS, 0, 0);
}

static bool write_mutable(writer *w, PyObject *object, bool list)
{
    bool done;

    if ((list ? PyList_Size(object) : PyDict_Size(object)) > LONGEST_STACK)
        return false;
#ifdef Py_GIL_DISABLED /* another thread may change it meanwhile */
    object = list ? PyList_GetSlice(object, 0, PY_SSIZE_T_MAX) : PyDict_Copy(object);
    if (!object)
        PyErr_Clear();
    done = object && write_items(w, object, list);
    Py_XDECREF(object);
#else
    done = write_items(w, object, list);
#endif
    return done;
}

/* One that contains itself ends at DEEPEST. */
static bool write_anew(writer *w, PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);
    bool done;

    if (type == &PyUnicode_Type)
        return write_str(w, object);
    if (type == &PyBytes_Type)
        return write_text(w, SHORT_BINBYTES, BINBYTES, PyBytes_AsString(object), Py_SIZE(object));
    if (type != &PyTuple_Type && type != &PyList_Type && type != &PyDict_Type)
        return (w->at = write_array(object, w->at, w->end, w->payloads)) != NULL;
    if (++w->depth > DEEPEST)
        return false;
    done = type == &PyTuple_Type ? write_tuple(w, object)
                                 : write_mutable(w, object, type == &PyList_Type);
    w->depth--;
    return done;
}

static bool write_again(writer *w, written *first)
{
    if (first->memo < 0) {
        if (w->at > w->end || w->repeated == MOST_REPEATED)
            return false;
        memmove(first->end + 2, first->end, (size_t)(w->at - first->end));
        first->end[0] = BINPUT;
        first->end[1] = (unsigned char)(first->memo = w->repeated++);
        w->at += 2;
        for (written *later = first + 1; later < w->list + w->count; later++)
            later->end += 2;
        for (int i = 0; w->payloads && i < w->payloads->count; i++)
            if (w->payloads->list[i].at > first->end)
                w->payloads->list[i].at += 2;
    }
    return emit(w, BINGET, (uint64_t)first->memo, 1);
}

/* The slot that has the object, or else the empty one where it belongs. */
PYFENCE_HOT uint8_t *slot_of(writer *w, PyObject *object)
{
    uint32_t i = (uint32_t)((uintptr_t)object >> 4) * UINT32_C(2654435769) >> 23;

    while (w->slots[i] && w->list[w->slots[i] - 1].object != object)
        i = (i + 1) % SLOTS;
    return &w->slots[i];
}

static bool write_once(writer *w, PyObject *object)
{
    int position = w->count ? *slot_of(w, object) : 0;

    if (position)
        return write_again(w, &w->list[position - 1]);
    if (!write_anew(w, object) || w->count == MOST_WRITTEN)
        return false;
    if (!w->count)
        memset(w->slots, 0, sizeof w->slots);
    /* The reference keeps its address from being reused, whatever other threads do. */
    w->list[w->count++] = (written){Py_NewRef(object), w->at, -1};
    *slot_of(w, object) = (uint8_t)w->count;
    return true;
}

static bool write_object(writer *w, PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);

    if (type == &PyLong_Type)
        return write_int(w, object);
    if (type == &PyFloat_Type)
        return emit(w, BINFLOAT, reversed(pyfence_f64_bits_(PyFloat_AsDouble(object))), 8);
    if (object == Py_None || type == &PyBool_Type)
        return emit(w, object == Py_None ? NONE : object == Py_True ? NEWTRUE : NEWFALSE, 0, 0);
    return w->depth ? write_once(w, object) : write_anew(w, object);
}

size_t pickle_small(PyObject *object, unsigned char buffer[SMALL_PICKLE], Payloads *payloads)
{
    writer w;
    bool done;

    w.at = buffer;
    w.end = buffer + SMALL_PICKLE - LONGEST_OPERATION;
    w.payloads = payloads;
    w.depth = w.count = w.repeated = 0;
    emit(&w, PROTO, 5, 1);
    done = write_object(&w, object) && emit(&w, STOP, 0, 0);
    while (w.count > 0)
        Py_DECREF(w.list[--w.count].object);
    return done ? (size_t)(w.at - buffer) : 0;
}

typedef struct {
    const unsigned char *at, *end;
    int height, depth;
    int marks[DEEPEST + 1]; /* heights; nothing is taken from below the last */
    PyObject *stack[LONGEST_STACK];
    uint64_t remembered; /* a bit for each item of `memo` that is set */
    PyObject *memo[MOST_REPEATED];
} reader;

PYFENCE_HOT bool read_number(reader *r, int length, uint64_t *number)
{
    if (r->end - r->at < length)
        return false;
    *number = 0;
    for (int i = 0; i < length; i++)
        *number |= (uint64_t)r->at[i] << 8 * i;
    r->at += length;
    return true;
}

PYFENCE_HOT PyObject *read_text(reader *r, int length, bool unicode)
{
    const char *text;
    uint64_t size;

    if (!read_number(r, length, &size) || size > SMALL_PICKLE || size > (uint64_t)(r->end - r->at))
        return NULL;
    text = (const char *)r->at;
    r->at += size;
    return unicode ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)size, NULL)
                   : PyBytes_FromStringAndSize(text, (Py_ssize_t)size);
}

static PyObject *read_tuple(reader *r, int size)
{
    PyObject *tuple = r->height - size >= r->marks[r->depth] ? PyTuple_New(size) : NULL;

    while (tuple && size-- > 0)
        PyTuple_SetItem(tuple, size, r->stack[--r->height]);
    return tuple;
}

/* Puts all above the mark into the list or dict below it, and pops that. */
static PyObject *read_items(reader *r, bool list)
{
    int first = r->marks[r->depth];
    PyObject *into;

    if (r->depth == 0 || first <= r->marks[--r->depth])
        return NULL;
    into = r->stack[first - 1];
    if (list ? !PyList_CheckExact(into) : !PyDict_CheckExact(into) || (r->height - first) % 2)
        return NULL;
    for (int i = first; i < r->height; i += list ? 1 : 2)
        if (list ? PyList_Append(into, r->stack[i])
                 : PyDict_SetItem(into, r->stack[i], r->stack[i + 1]))
            return NULL;
    while (r->height > first)
        Py_DECREF(r->stack[--r->height]);
    return r->stack[--r->height];
}

/* Pops the top, and puts it into the memo as well. */
static PyObject *remember(reader *r, uint64_t index)
{
    if (index >= MOST_REPEATED || r->remembered >> index & 1 || r->height == r->marks[r->depth])
        return NULL;
    r->remembered |= UINT64_C(1) << index;
    return r->memo[index] = Py_NewRef(r->stack[--r->height]);
}

static PyObject *recall(const reader *r, uint64_t index)
{
    return index < MOST_REPEATED && r->remembered >> index & 1 ? Py_NewRef(r->memo[index]) : NULL;
}

/* What an operation pushes, or NULL. */
PYFENCE_HOT PyObject *read_operation(reader *r, int opcode)
{
    uint64_t n;

    switch (opcode) {
    case NONE:
        return Py_NewRef(Py_None);
    case NEWTRUE:
    case NEWFALSE:
        return PyBool_FromLong(opcode == NEWTRUE);
    case BININT1:
        return read_number(r, 1, &n) ? PyLong_FromLong((long)n) : NULL;
    case BININT:
        return read_number(r, 4, &n) ? PyLong_FromLong((int32_t)(uint32_t)n) : NULL;
    case LONG1:
        return read_number(r, 1, &n) && n == 8 && read_number(r, 8, &n)
                   ? PyLong_FromLongLong((int64_t)n)
                   : NULL;
    case BINFLOAT:
        return read_number(r, 8, &n) ? PyFloat_FromDouble(pyfence_f64_value_(reversed(n))) : NULL;
    case SHORT_BINUNICODE:
    case SHORT_BINBYTES:
        return read_text(r, 1, opcode == SHORT_BINUNICODE);
    case BINUNICODE:
    case BINBYTES:
        return read_text(r, 4, opcode == BINUNICODE);
    case EMPTY_TUPLE:
        return PyTuple_New(0);
    case TUPLE1:
    case TUPLE2:
    case TUPLE3:
        return read_tuple(r, opcode - TUPLE1 + 1);
    case TUPLE:
        return r->depth ? read_tuple(r, r->height - r->marks[r->depth--]) : NULL;
    case EMPTY_LIST:
        return PyList_New(0);
    case EMPTY_DICT:
        return PyDict_New();
    case APPENDS:
    case SETITEMS:
        return read_items(r, opcode == APPENDS);
    case GLOBAL:
        return read_array(&r->at, r->end);
    case BINPUT:
        return read_number(r, 1, &n) ? remember(r, n) : NULL;
    case BINGET:
        return read_number(r, 1, &n) ? recall(r, n) : NULL;
    default:
        return NULL;
    }
}

/* NULL, with no exception set, for all that pickle_small() does not write. */
static PyObject *unpickle_small(const unsigned char *data, size_t size, int *last_opcode)
{
    reader r;

    if (size < 4 || data[0] != PROTO || data[1] != 5 || data[size - 1] != STOP)
        return NULL;
    r.end = data + size - 1;
    r.at = skip_link(data + 2, r.end);
    r.height = r.depth = r.marks[0] = 0;
    r.remembered = 0;
    while (r.at < r.end && r.height < LONGEST_STACK) {
        int opcode = *r.at++;
        PyObject *object;

        if (opcode == MARK && r.depth < DEEPEST) {
            r.marks[++r.depth] = r.height;
        } else if ((object = read_operation(&r, opcode)) != NULL) {
            r.stack[r.height++] = object;
        } else {
            PyErr_Clear();
            r.at = NULL;
            *last_opcode = opcode;
            break;
        }
    }
    for (int i = 0; r.remembered; i++, r.remembered >>= 1)
        if (r.remembered & 1)
            Py_DECREF(r.memo[i]);
    if (r.at == r.end && r.height == 1 && r.depth == 0)
        return r.stack[0];
    while (r.height > 0)
        Py_DECREF(r.stack[--r.height]);
    return NULL;
}

static PyObject *loads[2];

void unpickle_with(PyObject *usual, PyObject *complete)
{
    loads[0] = Py_NewRef(usual);
    loads[1] = Py_NewRef(complete);
}

PyObject *unpickle(const unsigned char *data, size_t size, PyObject *message)
{
    int opcode = STOP;
    PyObject *object = unpickle_small(data, size, &opcode);
    bool unusual;

    if (object)
        return object;
    message = message ? Py_NewRef(message)
                      : PyBytes_FromStringAndSize((const char *)data, (Py_ssize_t)size);
    if (!message)
        return NULL;
    unusual = size >= PYFENCE_WORTH_HUGE_PAGES || (opcode == GLOBAL && arrays_are_unknown());
    object = PyObject_CallFunctionObjArgs(loads[unusual], message, NULL);
    Py_DECREF(message);
    return object;
}

bool is_unpickler(PyObject *function)
{
    return function == loads[1];
}
