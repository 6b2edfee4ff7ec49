/* compare_exchange that returns the value seen. A cell for it would cost cffi more than the call.
 */
#ifndef PYFENCE_SWAP_H
#define PYFENCE_SWAP_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

uint8_t pyfence_swap_u8(uint8_t *word, uint8_t expected, uint8_t desired, int order);
uint16_t pyfence_swap_u16(uint16_t *word, uint16_t expected, uint16_t desired, int order);
uint32_t pyfence_swap_u32(uint32_t *word, uint32_t expected, uint32_t desired, int order);
uint64_t pyfence_swap_u64(uint64_t *word, uint64_t expected, uint64_t desired, int order);
int8_t pyfence_swap_i8(int8_t *word, int8_t expected, int8_t desired, int order);
int16_t pyfence_swap_i16(int16_t *word, int16_t expected, int16_t desired, int order);
int32_t pyfence_swap_i32(int32_t *word, int32_t expected, int32_t desired, int order);
int64_t pyfence_swap_i64(int64_t *word, int64_t expected, int64_t desired, int order);

#ifdef __cplusplus
}
#endif

#endif
