/* The types of atomics, in the order of SCALARS in _atomics/scalar.py. */
#ifndef PYFENCE_SCALARS_H
#define PYFENCE_SCALARS_H

#include <stdint.h>

/* X(name, type, is_signed) */
#define INTEGERS(X)     \
    X(u8, uint8_t, 0)   \
    X(u16, uint16_t, 0) \
    X(u32, uint32_t, 0) \
    X(u64, uint64_t, 0) \
    X(i8, int8_t, 1)    \
    X(i16, int16_t, 1)  \
    X(i32, int32_t, 1)  \
    X(i64, int64_t, 1)
#define FLOATS(X)    \
    X(f32, float, 1) \
    X(f64, double, 1)

#define SCALAR(T, type, is_signed) T,
enum { INTEGERS(SCALAR) FLOATS(SCALAR) };

#endif
