/* Many atomic updates of one array in one call: AtomicArray.add_at() and its kin. */
#ifndef PYFENCE_BULK_H
#define PYFENCE_BULK_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    PYFENCE_BULK_ADD,
    PYFENCE_BULK_MIN,
    PYFENCE_BULK_MAX,
    PYFENCE_BULK_AND,
    PYFENCE_BULK_OR,
    PYFENCE_BULK_XOR
};

/* The most updates for one C call, since Ctrl-C waits for it. */
enum { PYFENCE_BULK_PART = 4194304 };

/* Numbers in C order, which need not be aligned. It has one axis or more, none of them empty. */
typedef struct {
    const char *data;
    int scalar; /* one of scalars.h */
    int ndim;
    const uint64_t *shape;
    const int64_t *strides;
} pyfence_bulk_operand;

typedef union {
    uint64_t u;
    int64_t i;
    double f;
} pyfence_bulk_number;

typedef struct {
    void *items;
    int scalar, operation, order;

    /* The array's shape, and the indexes along each of its axes. */
    int ndim;
    const uint64_t *shape;
    const pyfence_bulk_operand *indexes;

    pyfence_bulk_operand values; /* integers, for an array of integers */

    bool has_updated;

    /* After a refusal: the axis of the index or -1 for a value, and that number. After a check of
     * one update: its flat index, and its value. */
    int axis;
    uint64_t index;
    pyfence_bulk_number number;
} pyfence_bulk;

/* Each takes `count` updates, from number `first` on, and is false if an index or a value is out of
 * range. apply has then changed nothing, unless another thread has changed the operands under it.
 */
bool pyfence_bulk_check(pyfence_bulk *bulk, uint64_t first, uint64_t count);
bool pyfence_bulk_apply(pyfence_bulk *bulk, uint64_t first, uint64_t count);

#ifdef __cplusplus
}
#endif

#endif
