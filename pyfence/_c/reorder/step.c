#include "step.h"

#include <string.h>

enum { MOST_FAULTS = 40, MOST_WORDS = 64, WORDS_OF_A_FAULT = 18 };

typedef struct {
    place where;
    uint64_t value;
    uint64_t known, written; /* which of its bits */
    site at;
} word;

bool step_begun;
static word words[MOST_WORDS + WORDS_OF_A_FAULT];
static size_t count, faults;

bool step_has_room(void)
{
    step_begun = true;
    return ++faults <= MOST_FAULTS && count < MOST_WORDS;
}

static word *word_at(const mapping *in, uintptr_t address)
{
    place where = mapping_place(in, address & ~(uintptr_t)7);

    for (word *it = words; it < words + count; it++)
        if (it->where.file == where.file && it->where.offset == where.offset) {
            if (in->writable) /* a file may be mapped twice */
                it->where = where;
            return it;
        }
    words[count] = (word){.where = where};
    return &words[count++];
}

/* How many of `size` bytes lie in the word at `address`, and which bits of it they are. */
static size_t part_of(uintptr_t address, size_t size, uint64_t *mask)
{
    size_t part = size < 8 - address % 8 ? size : 8 - address % 8;

    *mask = UINT64_MAX >> (64 - 8 * part) << 8 * (address % 8);
    return part;
}

void step_load(const mapping *in, uintptr_t address, void *out, size_t size, bool newest, site at)
{
    for (size_t done = 0, part; done < size; done += part) {
        word *it = word_at(in, address + done);
        uint64_t mask;

        part = part_of(address + done, size - done, &mask);
        if ((mask &= ~it->known)) {
            uint64_t value = weak_load(it->where, &mask, newest, at);

            it->value |= value & mask & ~it->known;
            it->known |= mask;
        }
        memcpy((char *)out + done, (char *)&it->value + (address + done) % 8, part);
    }
}

void step_store(const mapping *in, uintptr_t address, const void *bytes, size_t size, site at)
{
    for (size_t done = 0, part; done < size; done += part) {
        word *it = word_at(in, address + done);
        uint64_t mask;

        part = part_of(address + done, size - done, &mask);
        memcpy((char *)&it->value + (address + done) % 8, (const char *)bytes + done, part);
        it->known |= mask;
        it->written |= mask;
        it->at = at;
    }
}

void step_commit(void)
{
    uint64_t made = 0;

    for (word *it = words; it < words + count; it++)
        if (it->written)
            weak_store(it->where, it->value, it->written, made ? made : (made = now_ns()), it->at);
    count = 0;
}

void step_end(void)
{
    step_commit();
    mappings_end_step();
    faults = 0;
    step_begun = false;
}
