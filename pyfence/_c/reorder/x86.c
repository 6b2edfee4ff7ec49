#define _GNU_SOURCE
#include "x86.h"

#include <cpuid.h>
#include <string.h>

enum encoding { LEGACY, VEX, EVEX };
enum { XMM = 1, YMM_HIGH = 2, OPMASK = 5, ZMM_HIGH = 6, ZMM_16_TO_31 = 7 }; /* parts of XSAVE */
enum { ZERO_FLAG = 1 << 6, DIRECTION_FLAG = 1 << 10 };

typedef struct {
    enum encoding encoding;
    int map, opcode; /* the maps are 0 for one byte, and 1 to 3 for 0F, 0F 38 and 0F 3A */
    int prefix;      /* 0, 0x66, 0xF3 or 0xF2 */
    bool rex, wide, word, lock;
    int reg, index, base; /* the high bits of their numbers; `reg` is then completed */
    size_t vector;        /* its length in bytes */
    int opmask;
} fields;

static const int REGISTERS[16] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                  REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                  REG_R12, REG_R13, REG_R14, REG_R15};
static unsigned saved_at[8] = {[XMM] = 160};

void x86_set_up(void)
{
    unsigned unused;

    for (unsigned part = YMM_HIGH; part <= ZMM_16_TO_31; part++)
        __get_cpuid_count(0xD, part, &unused, &saved_at[part], &unused, &unused);
}

static greg_t *general(ucontext_t *context, int number)
{
    return &context->uc_mcontext.gregs[REGISTERS[number & 15]];
}

/* A part that is all zero need not have been saved, and then the header says so. */
static void read_saved(ucontext_t *context, int part, size_t offset, void *out, size_t size)
{
    const unsigned char *area = (const unsigned char *)context->uc_mcontext.fpregs;

    if (!saved_at[YMM_HIGH] || area[512] >> part & 1)
        memcpy(out, area + saved_at[part] + offset, size);
    else
        memset(out, 0, size);
}

static void read_vector(ucontext_t *context, int number, unsigned char *out, size_t size)
{
    if (number >= 16) {
        read_saved(context, ZMM_16_TO_31, 64 * (number - 16), out, 64);
        return;
    }
    read_saved(context, XMM, 16 * number, out, 16);
    if (size > 16)
        read_saved(context, YMM_HIGH, 16 * number, out + 16, 16);
    if (size > 32)
        read_saved(context, ZMM_HIGH, 32 * number, out + 32, 32);
}

/* Reads up to the ModRM byte, and returns its address. An unknown prefix passes for the opcode. */
static const unsigned char *read_opcode(const unsigned char *at, fields *f)
{
    static const int PREFIXES[] = {0, 0x66, 0xF3, 0xF2};

    for (*f = (fields){.vector = 16};; at++)
        if (*at == 0x66)
            f->word = true;
        else if (*at == 0xF2 || *at == 0xF3)
            f->prefix = *at;
        else if (*at == 0xF0)
            f->lock = true;
        else if (*at != 0x2E && *at != 0x3E) /* assemblers pad with these */
            break;
    if (!f->prefix && f->word)
        f->prefix = 0x66;
    if (*at == 0xC5 || *at == 0xC4 || *at == 0x62) {
        int first = ~at[1], last = at[*at == 0xC5 ? 1 : 2];

        f->encoding = *at == 0x62 ? EVEX : VEX;
        f->prefix = PREFIXES[last & 3];
        f->reg = first >> 4 & 8;
        f->vector = last & 4 ? 32 : 16;
        f->map = 1;
        if (*at != 0xC5) {
            f->index = first >> 3 & 8;
            f->base = first >> 2 & 8;
            f->map = at[1] & (*at == 0x62 ? 15 : 31);
            f->wide = last >> 7;
        }
        if (*at == 0x62) {
            f->reg |= first & 16;
            f->vector = (size_t)16 << (at[3] >> 5 & 3);
            f->opmask = at[3] & 7;
        }
        at += *at == 0xC5 ? 2 : *at == 0xC4 ? 3 : 4;
    } else {
        if ((f->rex = *at >> 4 == 4)) {
            f->wide = *at & 8;
            f->reg = *at << 1 & 8;
            f->index = *at << 2 & 8;
            f->base = *at++ << 3 & 8;
        }
        if (*at == 0x0F) {
            f->map = at[1] == 0x38 ? 2 : at[1] == 0x3A ? 3 : 1;
            at += f->map == 1 ? 1 : 2;
        }
    }
    f->opcode = *at;
    return at + 1;
}

/* Reads from the ModRM byte to the immediate, and returns its address, or NULL. */
static const unsigned char *read_operand(ucontext_t *context, const unsigned char *at,
                                         const fields *f, uintptr_t fault, uintptr_t *address)
{
    int mode = *at >> 6, base = *at++ & 7;
    int32_t displacement = 0;

    if (mode == 3 || (mode == 0 && base == 5))
        return NULL;
    *address = 0;
    if (base == 4) {
        int index = (*at >> 3 & 7) | f->index;

        if (index != 4)
            *address = (uintptr_t)*general(context, index) << (*at >> 6);
        base = *at++ & 7;
    }
    if (mode == 0 && base == 5)
        mode = 2;
    else
        *address += (uintptr_t)*general(context, base | f->base);
    if (mode == 2) {
        memcpy(&displacement, at, 4);
        at += 4;
    } else if (mode == 1 && (displacement = (signed char)*at++) && f->encoding == EVEX) {
        /* EVEX scales it by a size that depends on the opcode. The fault tells which. */
        if (f->opmask || fault % 4096 == 0)
            return NULL;
        displacement = (int32_t)(fault - *address);
    }
    *address += (uintptr_t)(intptr_t)displacement;
    return at;
}

static size_t integer_size(const fields *f)
{
    return !(f->opcode & 1) ? 1 : f->wide ? 8 : f->word ? 2 : 4;
}

/* The bytes that a load reads at most, or 0 if it is not one that is known to do no more. */
static size_t load_size(const fields *f, size_t *immediate)
{
    int op = f->opcode;
    size_t integer = integer_size(f), narrow = integer < 4 ? integer : 4;
    size_t scalar = f->prefix == 0xF3 ? 4 : f->prefix == 0xF2 ? 8 : f->vector;

    if (f->map == 0) {
        bool tests = (op | 1) == 0xF7 && (f->reg & 7) == 0;
        bool compares = (op == 0x80 || op == 0x81 || op == 0x83) && (f->reg & 7) == 7;

        *immediate = op == 0x83 ? 1 : tests || compares ? narrow : 0;
        if (tests || compares || (op < 0x40 && (op & 6) == 2) || (op | 1) == 0x39 ||
            (op | 1) == 0x85 || (op | 1) == 0x8B)
            return integer;
        return op == 0x63 ? 4 : 0;
    }
    if (f->map == 3) {
        *immediate = 1;
        return f->vector;
    }
    if (f->map == 2) /* but no gather or expansion, and nothing on integer registers or tiles */
        return op < 0x48 || (op >= 0x58 && op <= 0x5B) || op == 0x78 || op == 0x79 ||
                       (op >= 0x96 && op <= 0xBF && (op & 0xF) >= 6)
                   ? f->vector
                   : 0;
    if (f->map != 1)
        return 0;
    if (f->encoding == LEGACY && (op | 9) == 0xBF) /* movzx and movsx */
        return op & 1 ? 2 : 1;
    *immediate = (op | 3) == 0x73 || op == 0xC2 || op == 0xC4 || op == 0xC6;
    if (op == 0x6E || op == 0x2A)
        return f->wide || (op == 0x2A && scalar == f->vector) ? 8 : 4;
    if (op == 0x7E)
        return 8;
    if (op == 0x10 || (op >= 0x51 && op <= 0x5F && op != 0x5B) || op == 0xC2)
        return scalar;
    return (op >= 0x12 && op <= 0x16) || (op >= 0x28 && op <= 0x2F) || (op >= 0x5B && op <= 0x76) ||
                   op == 0xC4 || op == 0xC6 || op >= 0xD0
               ? f->vector
               : 0;
}

static size_t vector_store_size(ucontext_t *context, const fields *f)
{
    uint64_t bits;

    if (f->opmask) { /* only as memset and memcpy use it: the first few bytes */
        read_saved(context, OPMASK, 8 * f->opmask, &bits, 8);
        bits &= UINT64_MAX >> (64 - f->vector);
        if (f->opcode != 0x7F || f->prefix != 0xF2 || f->wide || bits & (bits + 1))
            return 0;
        return __builtin_popcountll(bits);
    }
    switch (f->opcode) {
    case 0x11:
        return f->prefix == 0xF3 ? 4 : f->prefix == 0xF2 ? 8 : f->vector;
    case 0x29:
        return f->vector;
    case 0x7F:
        return f->prefix ? f->vector : 0;
    case 0x13:
        return 8;
    case 0xD6:
        return f->prefix == 0x66 ? 8 : 0;
    case 0x7E:
        return f->prefix != 0x66 ? 0 : f->wide ? 8 : 4;
    }
    return 0;
}

/* Fills in a STORE or an UPDATE, if it is one. `at` is the immediate. */
static void decode_write(ucontext_t *context, const fields *f, const unsigned char *at,
                         instruction *it)
{
    int op = f->encoding == LEGACY ? f->map << 8 | (f->opcode & ~1) : -1;
    bool high_byte = integer_size(f) == 1 && !f->rex && f->reg >= 4;
    int64_t constant;

    it->kind = STORE;
    it->size = integer_size(f);
    it->reg = (unsigned char *)general(context, high_byte ? f->reg - 4 : f->reg) + high_byte;
    if (op == 0xC6) {
        int32_t narrow = 0;

        memcpy(&narrow, at, it->size < 4 ? it->size : 4);
        it->length += it->size < 4 ? it->size : 4;
        constant = narrow;
        memcpy(it->bytes, &constant, 8);
    } else if (op == 0x88 || op == 0x86 || ((op == 0x1C0 || op == 0x1B0) && f->lock)) {
        memcpy(it->bytes, it->reg, it->size);
        it->kind = op == 0x88 ? STORE : UPDATE;
        it->how = op == 0x86 ? EXCHANGE : op == 0x1C0 ? ADD : COMPARE_EXCHANGE;
        it->expected = (uint64_t)*general(context, 0);
    } else if ((it->size = f->map == 1 ? vector_store_size(context, f) : 0)) {
        read_vector(context, f->reg, it->bytes, it->size);
    }
}

bool x86_decode(ucontext_t *context, uintptr_t fault, instruction *it)
{
    greg_t *registers = context->uc_mcontext.gregs;
    const unsigned char *start = (const unsigned char *)registers[REG_RIP], *at;
    size_t immediate = 0;
    fields f;

    memset(it, 0, sizeof *it);
    if (start[0] == 0xF3 && start[1] == 0xA4) {
        it->kind = COPY;
        it->address = (uintptr_t)registers[REG_RDI];
        it->source = (uintptr_t)registers[REG_RSI];
        it->size = (uint64_t)registers[REG_RCX] < WIDEST ? (size_t)registers[REG_RCX] : WIDEST;
        return !(registers[REG_EFL] & DIRECTION_FLAG) &&
               it->address - it->source >= WIDEST; /* or it would read what it has written */
    }
    at = read_opcode(start, &f);
    f.reg |= *at >> 3 & 7;
    it->modrm = at - start;
    if (!(at = read_operand(context, at, &f, fault, &it->address)))
        return false;
    it->immediate = it->length = at - start;
    if (registers[REG_ERR] & 2) {
        decode_write(context, &f, at, it);
    } else if (!f.lock) {
        it->size = load_size(&f, &immediate);
        it->length += immediate;
    }
    return it->size <= WIDEST && fault - it->address < it->size;
}

void x86_finish_load(ucontext_t *context, const instruction *it, unsigned char *detour)
{
    static const unsigned char JUMP[] = {0xFF, 0x25, 0, 0, 0, 0}; /* to the address after it */
    greg_t *next = &context->uc_mcontext.gregs[REG_RIP];
    const unsigned char *start = (const unsigned char *)*next;
    unsigned char *at = detour, *operand = detour + DETOUR_SIZE / 2;
    size_t immediate = it->length - it->immediate;
    int32_t distance = (int32_t)(operand - (detour + it->modrm + 5 + immediate));

    memcpy(operand, it->bytes, WIDEST);
    *next += (greg_t)it->length;
    at = mempcpy(at, start, it->modrm);
    *at++ = (start[it->modrm] & 0x38) | 5; /* relative to the next instruction */
    at = mempcpy(at, &distance, 4);
    at = mempcpy(at, start + it->immediate, immediate);
    memcpy(mempcpy(at, JUMP, sizeof JUMP), next, 8);
    *next = (greg_t)detour;
}

void x86_finish_store(ucontext_t *context, const instruction *it)
{
    context->uc_mcontext.gregs[REG_RIP] += (greg_t)it->length;
}

/* Of the flags, only that of cmpxchg is set: pyfence's atomics use no other. */
void x86_finish_update(ucontext_t *context, const instruction *it, uint64_t old)
{
    greg_t *registers = context->uc_mcontext.gregs;
    size_t size = it->size == 4 ? 8 : it->size; /* writing 32 bits clears the upper half */

    if (it->how != COMPARE_EXCHANGE) {
        memcpy(it->reg, &old, size);
    } else if (memcmp(&old, &it->expected, it->size) == 0) {
        registers[REG_EFL] |= ZERO_FLAG;
    } else {
        registers[REG_EFL] &= ~ZERO_FLAG;
        memcpy(&registers[REG_RAX], &old, size);
    }
    x86_finish_store(context, it);
}

/* The instruction runs again for the rest. */
void x86_finish_copy(ucontext_t *context, const instruction *it)
{
    greg_t *registers = context->uc_mcontext.gregs;

    registers[REG_RDI] += (greg_t)it->size;
    registers[REG_RSI] += (greg_t)it->size;
    registers[REG_RCX] -= (greg_t)it->size;
}
