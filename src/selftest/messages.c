#include "messages.h"

#include "../handoff/ring.h"
#include "random.h"
#include "text.h"

/* A word of a message is its number and its place, scrambled in a way that can be undone. So the
 * checker can tell which message a wrong word came from. */
#define SCRAMBLE UINT64_C(0x9E3779B97F4A7C15)
#define UNSCRAMBLE UINT64_C(0xF1DE83E19937733D) /* the inverse, modulo 2^64 */

enum { PLACE_BITS = 24, SHORT = 512, NEIGHBOURS = 4096 };

typedef struct {
    uint64_t size, key;
    bool decoy; /* its words look like record headers, for a ring that trusts stale bytes */
} message;

/* Up to `most`, with each power of two about as likely as the next. */
static uint64_t spread(uint64_t random, uint64_t most)
{
    unsigned bits = 1;
    uint64_t size;

    while (most >> bits)
        bits++;
    size = (random >> 8 & (((uint64_t)1 << bits) - 1)) >> ((random & 0xFF) * bits >> 8);
    return size <= most ? size : size / 2;
}

static message describe(const pyfence_messages *stream, uint64_t number)
{
    uint64_t random = pyfence_random_at(stream->seed, number), longest = stream->longest;
    uint64_t lot = random & 1023, near = random >> 12 & 7;
    message m;

    m.key = stream->seed + (number << PLACE_BITS);
    m.decoy = (random >> 10 & 3) == 0;
    if (lot < (longest <= SHORT ? 64u : 1u))
        m.size = near < longest ? longest - near : longest;
    else
        m.size = spread(random >> 16, lot < 16 || longest < SHORT ? longest : SHORT - 1);
    return m;
}

static inline uint64_t word_of(message m, uint64_t place)
{
    static const unsigned char kinds[] = {PYFENCE_RECORD_MESSAGE, PYFENCE_RECORD_TRIMMED,
                                          PYFENCE_RECORD_SKIP, PYFENCE_RECORD_WRAP};
    uint64_t word = (m.key + place) * SCRAMBLE;
    unsigned kind;

    word ^= word >> 32;
    if (!m.decoy)
        return word;
    kind = kinds[word & 3];
    return kind == PYFENCE_RECORD_WRAP ? kind : (word & 0x3F00) | kind;
}

/* The message that `word` is a word of, if it is near `number`; else `number`. */
static uint64_t owner_of(const pyfence_messages *stream, uint64_t number, uint64_t word)
{
    uint64_t key = (word ^ word >> 32) * UNSCRAMBLE - stream->seed;
    uint64_t owner = key >> PLACE_BITS, place = key - (owner << PLACE_BITS);
    uint64_t distance = owner > number ? owner - number : number - owner;

    return distance < 1 << 20 && place * 8 < describe(stream, owner).size ? owner : number;
}

/* Of the first m.size bytes. */
static bool same_bytes(message m, const unsigned char *data)
{
    uint64_t words = m.size / 8, difference = 0, word;

    for (uint64_t i = 0; i < words; i++) {
        memcpy(&word, data + 8 * i, 8);
        difference |= word ^ word_of(m, i);
    }
    word = word_of(m, words);
    return difference == 0 && (m.size % 8 == 0 || !memcmp(data + 8 * words, &word, m.size % 8));
}

static unsigned char byte_of(message m, uint64_t offset)
{
    uint64_t word = word_of(m, offset / 8);

    return ((const unsigned char *)&word)[offset % 8];
}

/* Is it a whole message, out of its turn? Short ones and decoys are too much alike to tell from
 * afar. */
static bool explain_order(const pyfence_messages *stream, uint64_t number,
                          const unsigned char *data, uint64_t size, char *why)
{
    for (uint64_t step = 2; step < 2 * NEIGHBOURS; step++) {
        uint64_t other = step % 2 ? number - step / 2 : number + step / 2;
        message m = describe(stream, other);

        if (step / 2 > 1 && (size < 8 || m.decoy))
            continue;
        if ((step % 2 && step / 2 > number) || m.size != size || !same_bytes(m, data))
            continue;
        pyfence_text_add(why, "message %llu arrived %s, in place of message %llu",
                         (pyfence_llu)other, other > number ? "early" : "again",
                         (pyfence_llu)number);
        return true;
    }
    return false;
}

static void explain_bytes(const pyfence_messages *stream, uint64_t number,
                          const unsigned char *data, char *why)
{
    message m = describe(stream, number);
    uint64_t first = 0, wrong = 0, start, end, owner = number;

    for (uint64_t i = m.size; i-- > 0;)
        if (data[i] != byte_of(m, i))
            first = i, wrong++;
    if (wrong == 0) {
        pyfence_text_add(why, "message %llu was wrong at first sight and right at the second",
                         (pyfence_llu)number);
        return;
    }
    start = first - first % 8;
    end = start + 16 < m.size ? start + 16 : m.size;
    pyfence_text_add(why, "message %llu has %llu of its %llu bytes wrong, the first at offset %llu",
                     (pyfence_llu)number, (pyfence_llu)wrong, (pyfence_llu)m.size,
                     (pyfence_llu)first);
    pyfence_text_add(why, "\nexpected  ");
    for (uint64_t i = start; i < end; i++)
        pyfence_text_add(why, " %02x", byte_of(m, i));
    pyfence_text_add(why, "  (from offset %llu)\nfound     ", (pyfence_llu)start);
    for (uint64_t i = start; i < end; i++)
        pyfence_text_add(why, " %02x", data[i]);
    for (uint64_t i = start, word; i + 8 <= end && owner == number; i += 8) {
        memcpy(&word, data + i, 8);
        owner = owner_of(stream, number, word);
    }
    if (owner != number)
        pyfence_text_add(why, "\norigin     message %llu: %s", (pyfence_llu)owner,
                         owner < number ? "the slot was read before the new bytes reached it"
                                        : "the slot was reused before it had been read");
}

uint64_t pyfence_messages_size(const pyfence_messages *stream, uint64_t number)
{
    return describe(stream, number).size;
}

uint64_t pyfence_messages_write(const pyfence_messages *stream, uint64_t number, void *data)
{
    message m = describe(stream, number);
    unsigned char *bytes = data;
    uint64_t words = m.size / 8, word;

    for (uint64_t i = 0; i < words; i++) {
        word = word_of(m, i);
        memcpy(bytes + 8 * i, &word, 8);
    }
    word = word_of(m, words);
    if (m.size % 8)
        memcpy(bytes + 8 * words, &word, m.size % 8);
    return m.size;
}

int pyfence_messages_check(const pyfence_messages *stream, uint64_t number, const void *data,
                           uint64_t size, char *why)
{
    message m = describe(stream, number);

    if (size == m.size && same_bytes(m, data))
        return 1;
    if (explain_order(stream, number, data, size, why))
        return 0;
    if (size == m.size)
        explain_bytes(stream, number, data, why);
    else
        pyfence_text_add(why, "message %llu has %llu bytes, but was sent with %llu",
                         (pyfence_llu)number, (pyfence_llu)size, (pyfence_llu)m.size);
    return 0;
}

uint64_t pyfence_messages_write_many(const pyfence_messages *stream, uint64_t first, uint64_t count,
                                     void *data, uint64_t room, uint64_t *sizes)
{
    uint64_t done, used = 0;

    for (done = 0; done < count && describe(stream, first + done).size <= room - used; done++) {
        sizes[done] = pyfence_messages_write(stream, first + done, (unsigned char *)data + used);
        used += sizes[done];
    }
    return done;
}

int pyfence_messages_check_many(const pyfence_messages *stream, uint64_t first, uint64_t count,
                                const void *data, const uint64_t *sizes, char *why)
{
    const unsigned char *bytes = data;

    for (uint64_t i = 0; i < count; bytes += sizes[i++])
        if (!pyfence_messages_check(stream, first + i, bytes, sizes[i], why))
            return 0;
    return 1;
}
