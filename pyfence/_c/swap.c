#include "swap.h"

#include "atomics.h"
#include "scalars.h"

#define DEFINE(T, type, is_signed)                                              \
    type pyfence_swap_##T(type *word, type expected, type desired, int order)   \
    {                                                                           \
        pyfence_atomic_##T##_compare_exchange(word, &expected, desired, order); \
        return expected;                                                        \
    }
INTEGERS(DEFINE)
