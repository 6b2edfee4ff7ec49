/* Operands of any type and strides are read a block at a time, into flat indexes and 64-bit values.
 * So each type needs one loop to read it, and one for each operation to update it.
 *
 * Where there are many updates for each item, they are first combined in a private table, which
 * leaves one atomic operation for each item.
 */
#include "bulk.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "atomics.h"
#include "handoff/copy.h"
#include "scalars.h"

enum { BLOCK = 512, LOOK_AHEAD = 32 };

#define BEYOND_F32 0x1.ffffffp127 /* the least that would round to infinity */

typedef pyfence_bulk_number Number;

/* `indexes` and `values` point at the arrays below, or straight at an operand. */
typedef struct {
    uint64_t count;
    const Number *indexes, *values;
    Number flat[BLOCK], widened[BLOCK], own_values[BLOCK];
} Block;

static bool is_signed(int scalar)
{
    return scalar >= i8;
}

static bool is_float(int scalar)
{
    return scalar >= f32;
}

static uint64_t largest_of(int integer)
{
    return UINT64_MAX >> (64 - (8 << integer % 4) + is_signed(integer));
}

static int64_t smallest_of(int integer)
{
    return is_signed(integer) ? -(int64_t)largest_of(integer) - 1 : 0;
}

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* Reading. */

/* Finds number `at`, and returns how many follow from there along the last axis. */
static uint64_t find_run(const pyfence_bulk_operand *operand, uint64_t at, const char **run)
{
    uint64_t rest = 0;

    *run = operand->data;
    for (int axis = operand->ndim - 1; axis >= 0; axis--) {
        uint64_t extent = operand->shape[axis], place = axis ? at % extent : at;

        *run += (int64_t)place * operand->strides[axis];
        rest = rest ? rest : extent - place;
        at = axis ? at / extent : 0;
    }
    return rest;
}

#define CONVERT(type, member, wide, count, stride)      \
    for (int64_t i = 0; i < (count); i++) {             \
        type item;                                      \
                                                        \
        memcpy(&item, run + i * (stride), sizeof item); \
        numbers[i].member = (wide)item;                 \
    }

/* With a constant count and stride, compilers use vector instructions. */
#define CONVERT_RUN(type, member, wide)                           \
    if (count == BLOCK && stride == sizeof(type))                 \
        CONVERT(type, member, wide, BLOCK, (int64_t)sizeof(type)) \
    else                                                          \
        CONVERT(type, member, wide, count, stride)                \
    break;

#define TO_INTEGERS(T, type, has_sign) \
    case T:                            \
        CONVERT_RUN(type, u, uint64_t)
#define TO_FLOATS(T, type, has_sign) \
    case T:                          \
        CONVERT_RUN(type, f, double)

PYFENCE_COLD void convert(int scalar, const char *restrict run, int64_t stride, int64_t count,
                          bool to_floats, Number *restrict numbers)
{
    if (to_floats)
        switch (scalar) {
            INTEGERS(TO_FLOATS)
            FLOATS(TO_FLOATS)
        }
    else
        switch (scalar) {
            INTEGERS(TO_INTEGERS)
        }
}

/* Gives `count` numbers of an operand in 64 bits: in place if they are so already, or in `room`. */
static const Number *widen(const pyfence_bulk_operand *operand, uint64_t first, uint64_t count,
                           bool to_floats, Number *room)
{
    const int scalar = operand->scalar;
    const int64_t stride = operand->strides[operand->ndim - 1];
    const bool is_wide = to_floats ? scalar == f64 : scalar == u64 || scalar == i64;

    for (uint64_t done = 0, length; done < count; done += length) {
        const char *run;

        length = smaller(find_run(operand, first + done, &run), count - done);
        if (is_wide && length == count && stride == sizeof *room &&
            (uintptr_t)run % sizeof *room == 0)
            return (const void *)run;
        convert(scalar, run, stride, (int64_t)length, to_floats, room + done);
    }
    return room;
}

static bool refuse(pyfence_bulk *bulk, int axis, uint64_t bits)
{
    bulk->axis = axis;
    bulk->number.u = bits;
    return false;
}

/* Declares `index` as number `i` of `given`, counted from the start, or refuses it. It is read
 * once, since another thread may change it. `wrap` is the extent if the indexes have a sign, or
 * else 0. */
#define READ_INDEX(given, axis, extent, wrap)                 \
    uint64_t index = *(const volatile uint64_t *)&given[i].u; \
                                                              \
    if (PYFENCE_RARELY(index >= extent)) {                    \
        if (index + wrap >= wrap)                             \
            return refuse(bulk, axis, index);                 \
        index += wrap;                                        \
    }

static uint64_t wrap_of(const pyfence_bulk *bulk, int axis)
{
    return is_signed(bulk->indexes[axis].scalar) ? bulk->shape[axis] : 0;
}

/* `is_first` is a constant in each caller. */
PYFENCE_HOT bool read_axis(pyfence_bulk *bulk, int axis, bool is_first, uint64_t first,
                           Block *block)
{
    const uint64_t count = block->count, extent = bulk->shape[axis], wrap = wrap_of(bulk, axis);
    const Number *given = widen(&bulk->indexes[axis], first, count, false, block->widened);

    for (uint64_t i = 0; i < count; i++) {
        READ_INDEX(given, axis, extent, wrap)
        block->flat[i].u = is_first ? index : block->flat[i].u * extent + index;
    }
    return true;
}

static bool read_indexes(pyfence_bulk *bulk, uint64_t first, Block *block)
{
    bool good = read_axis(bulk, 0, true, first, block);

    for (int axis = 1; good && axis < bulk->ndim; axis++)
        good = read_axis(bulk, axis, false, first, block);
    block->indexes = block->flat;
    return good;
}

/* The integers that an operation takes. An addend or a mask may have either sign, and wraps. */
typedef struct {
    int64_t least;
    uint64_t most;
} Range;

static Range range_of(const pyfence_bulk *bulk)
{
    Range range = {smallest_of(bulk->scalar), largest_of(bulk->scalar)};

    if (bulk->operation != PYFENCE_BULK_MIN && bulk->operation != PYFENCE_BULK_MAX) {
        range.most = largest_of(bulk->scalar % 4);
        range.least = range.most == UINT64_MAX ? INT64_MIN : -(int64_t)range.most - 1;
    }
    return range;
}

static bool check_integers(pyfence_bulk *bulk, const Number *values, uint64_t count)
{
    const int given = bulk->values.scalar;
    const Range range = range_of(bulk);
    const uint64_t most = smaller(range.most, largest_of(given)); /* below every negative one */

    if (smallest_of(given) >= range.least && largest_of(given) <= range.most)
        return true;
    for (uint64_t i = 0; i < count; i++) {
        const Number value = values[i];

        if (PYFENCE_RARELY(value.u > most) &&
            !(is_signed(given) && value.i < 0 && value.i >= range.least))
            return refuse(bulk, -1, value.u);
    }
    return true;
}

static bool check_floats(pyfence_bulk *bulk, const Number *values, uint64_t count)
{
    if (bulk->scalar == f64 || bulk->values.scalar != f64)
        return true;
    for (uint64_t i = 0; i < count; i++) {
        const Number value = values[i];

        if (PYFENCE_RARELY(fabs(value.f) >= BEYOND_F32) && !isinf(value.f))
            return refuse(bulk, -1, value.u);
    }
    return true;
}

static bool read_values(pyfence_bulk *bulk, uint64_t first, Block *block)
{
    const pyfence_bulk_operand *operand = &bulk->values;
    const bool floats = is_float(bulk->scalar);

    if (block->values && operand->ndim == 1 && operand->strides[0] == 0)
        return true; /* the block is full of the one value */
    block->values = widen(operand, first, block->count, floats, block->own_values);
    return (floats ? check_floats : check_integers)(bulk, block->values, block->count);
}

static bool read_block(pyfence_bulk *bulk, uint64_t first, Block *block)
{
    return read_indexes(bulk, first, block) && read_values(bulk, first, block);
}

/* Sets the block's count for each part of the updates, which starts at `at`. */
#define EACH_BLOCK(block)                                                              \
    block.values = NULL;                                                               \
    for (uint64_t at = first; (block.count = smaller(first + count - at, BLOCK)) != 0; \
         at += block.count)

/* Updating. */

/* A cache miss stalls an atomic operation and all after it, so the lines are asked for earlier. */
#define UPDATE(T, type, member, operation, name)                                                \
    case operation:                                                                             \
        for (uint64_t i = 0; i < block->count + LOOK_AHEAD; i++) {                              \
            type *items = bulk->items;                                                          \
                                                                                                \
            if (i < block->count)                                                               \
                pyfence_prefetch_write((uintptr_t)(items + block->indexes[i].u));               \
            if (i >= LOOK_AHEAD)                                                                \
                pyfence_atomic_##T##_##name(items + block->indexes[i - LOOK_AHEAD].u,           \
                                            (type)block->values[i - LOOK_AHEAD].member, order); \
        }                                                                                       \
        break;

#define ARITHMETIC(T, type, member)                      \
    UPDATE(T, type, member, PYFENCE_BULK_ADD, fetch_add) \
    UPDATE(T, type, member, PYFENCE_BULK_MIN, fetch_min) \
    UPDATE(T, type, member, PYFENCE_BULK_MAX, fetch_max)

#define UPDATE_INTEGERS(T, type, has_sign)                  \
    case T:                                                 \
        switch (bulk->operation) {                          \
            ARITHMETIC(T, type, u)                          \
            UPDATE(T, type, u, PYFENCE_BULK_AND, fetch_and) \
            UPDATE(T, type, u, PYFENCE_BULK_OR, fetch_or)   \
            UPDATE(T, type, u, PYFENCE_BULK_XOR, fetch_xor) \
        }                                                   \
        break;

#define UPDATE_FLOATS(T, type, has_sign) \
    case T:                              \
        switch (bulk->operation) {       \
            ARITHMETIC(T, type, f)       \
        }                                \
        break;

static void update(pyfence_bulk *bulk, const Block *block)
{
    const int order = bulk->order;

    bulk->has_updated = true;
    switch (bulk->scalar) {
        INTEGERS(UPDATE_INTEGERS)
        FLOATS(UPDATE_FLOATS)
    }
}

/* Combining. */

/* The value that changes no item. Integers are cut to the item's size as they are applied. */
static Number identity(const pyfence_bulk *bulk)
{
    Number number;

    if (is_float(bulk->scalar))
        number.f = bulk->operation == PYFENCE_BULK_ADD ? -0.0 : NAN;
    else if (bulk->operation == PYFENCE_BULK_MIN)
        number.u = largest_of(bulk->scalar);
    else if (bulk->operation == PYFENCE_BULK_MAX)
        number.i = smallest_of(bulk->scalar);
    else
        number.u = bulk->operation == PYFENCE_BULK_AND ? UINT64_MAX : 0;
    return number;
}

#define COMBINE(type, member, result)                                   \
    for (uint64_t i = 0; i < count; i++) {                              \
        READ_INDEX(indexes, 0, length, wrap)                            \
        const type old = table[index].member, value = values[i].member; \
                                                                        \
        table[index].member = result;                                   \
    }                                                                   \
    return true

/* It checks the indexes itself, which saves flat ones a pass. */
static bool combine(pyfence_bulk *bulk, const Block *block, Number *table, uint64_t length)
{
    const Number *indexes = block->indexes, *values = block->values;
    const uint64_t count = block->count, wrap = wrap_of(bulk, 0);
    const bool least = bulk->operation == PYFENCE_BULK_MIN;

    if (is_float(bulk->scalar) && bulk->operation == PYFENCE_BULK_ADD) {
        COMBINE(double, f, old + value);
    }
    switch (bulk->operation) {
    case PYFENCE_BULK_ADD:
        COMBINE(uint64_t, u, old + value);
    case PYFENCE_BULK_AND:
        COMBINE(uint64_t, u, old &value);
    case PYFENCE_BULK_OR:
        COMBINE(uint64_t, u, old | value);
    case PYFENCE_BULK_XOR:
        COMBINE(uint64_t, u, old ^ value);
    }
    if (is_float(bulk->scalar)) {
        COMBINE(double, f, (least ? value < old : value > old) || isnan(old) ? value : old);
    }
    if (is_signed(bulk->scalar)) {
        COMBINE(int64_t, i, (value < old) == least ? value : old);
    }
    COMBINE(uint64_t, u, (value < old) == least ? value : old);
}

static bool apply_combined(pyfence_bulk *bulk, uint64_t first, uint64_t count, Number *table,
                           uint64_t length)
{
    const Number nothing = identity(bulk);
    uint64_t named;
    Block block;

    block.count = 1;
    if (!read_indexes(bulk, first, &block))
        return false;
    named = block.indexes[0].u;
    for (uint64_t index = 0; index < length; index++)
        table[index] = nothing;
    EACH_BLOCK(block)
    {
        if (bulk->ndim == 1)
            block.indexes = widen(bulk->indexes, at, block.count, false, block.widened);
        else if (!read_indexes(bulk, at, &block))
            return false;
        if (!read_values(bulk, at, &block) || !combine(bulk, &block, table, length))
            return false;
    }
    /* One item is updated in any case, so that the call always has its order. */
    block.indexes = block.flat;
    block.values = block.own_values;
    for (uint64_t index = 0; index < length;) {
        for (block.count = 0; block.count < BLOCK && index < length; index++) {
            block.flat[block.count].u = index;
            block.own_values[block.count] = table[index];
            block.count += table[index].u != nothing.u || index == named;
        }
        update(bulk, &block);
    }
    return true;
}

bool pyfence_bulk_check(pyfence_bulk *bulk, uint64_t first, uint64_t count)
{
    Block block;

    EACH_BLOCK(block)
    {
        if (!read_block(bulk, at, &block))
            return false;
        bulk->index = block.indexes[0].u;
        bulk->number = block.values[0];
    }
    return true;
}

bool pyfence_bulk_apply(pyfence_bulk *bulk, uint64_t first, uint64_t count)
{
    uint64_t length = 1;
    Number *table;
    Block block;

    for (int axis = 0; axis < bulk->ndim; axis++)
        length *= bulk->shape[axis];
    if (length && length <= count / 2 && (table = malloc((size_t)length * sizeof *table))) {
        const bool good = apply_combined(bulk, first, count, table, length);

        free(table);
        return good;
    }
    if (count > BLOCK && !pyfence_bulk_check(bulk, first, count))
        return false;
    EACH_BLOCK(block)
    {
        if (!read_block(bulk, at, &block))
            return false;
        update(bulk, &block);
    }
    return true;
}
