/* Decodes an x86-64 instruction that has faulted, and completes it without touching its operand. */
#ifndef PYFENCE_REORDER_X86_H
#define PYFENCE_REORDER_X86_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <ucontext.h>

#include "weak.h"

enum { WIDEST = 64, DETOUR_SIZE = 4096 };

typedef struct {
    enum { LOAD, STORE, UPDATE, COPY } kind;
    uintptr_t address;           /* of a COPY, the target */
    uintptr_t source;            /* only of a COPY */
    size_t size;                 /* for a LOAD it may be too large, but never too small */
    unsigned char bytes[WIDEST]; /* what a STORE writes, or an UPDATE's operand */
    enum update how;
    uint64_t expected;
    size_t modrm, immediate, length; /* offsets in the instruction */
    unsigned char *reg;
} instruction;

void x86_set_up(void);

/* False for anything but loads, plain stores, `rep movsb`, and the updates of C11's atomics. */
bool x86_decode(ucontext_t *context, uintptr_t fault, instruction *it);

/* Goes on in `detour`, executable memory of this thread, with a copy of the instruction that reads
 * `bytes`. So a load works whatever it computes. */
void x86_finish_load(ucontext_t *context, const instruction *it, unsigned char *detour);
void x86_finish_store(ucontext_t *context, const instruction *it);
void x86_finish_update(ucontext_t *context, const instruction *it, uint64_t old);
void x86_finish_copy(ucontext_t *context, const instruction *it);

#endif
