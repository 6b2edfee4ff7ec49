#include "rings.h"

#include "../handoff/fifo_private.h"
#include "random.h"
#include "text.h"

enum { FLIP = 1, TRUNCATE, DROP, GARBLE, STALL };

void pyfence_rings_choose(pyfence_rings_plan *plan, const pyfence_stress_options *options,
                          int large, uint64_t number)
{
    uint64_t random = pyfence_random_at(options->seed, number);
    uint32_t least = large ? PYFENCE_RINGS_MAX_CAPACITY / 64 : PYFENCE_FIFO_MIN_CAPACITY;
    uint32_t power = least << pyfence_random_below(&random, large ? 7 : 5);

    /* Any six rings in a row sleep and poll, with capacities that are powers of two and not. */
    plan->flags = number % 3 == 1 ? PYFENCE_POLL : 0;
    plan->capacity = power;
    if (number % 2 == 0) {
        uint32_t base = power > least ? power / 2 : power;

        plan->capacity = base + 8 + 8 * pyfence_random_below(&random, base / 8 - 1);
    }
    /* Some end at once, so that the shutdown races with the first messages. */
    plan->count = pyfence_random_below(&random, number % 5 == 4 ? 4 : large ? 40000 : 10000);
    if (options->sabotage)
        plan->count = UINT64_MAX;
    plan->stream.seed = pyfence_random_at(random, 1);
    plan->stream.longest = plan->capacity / 4;
}

static pyfence_ring ring_at(const void *memory, uint64_t capacity)
{
    pyfence_ring ring;

    ring.data = (unsigned char *)(uintptr_t)memory + sizeof(struct pyfence_fifo_shared);
    ring.capacity = capacity;
    ring.lap = pyfence_ring_lap(capacity);
    return ring;
}

static void describe_side(char *text, const char *side, pyfence_ring ring, uint64_t position,
                          const uint32_t *event)
{
    pyfence_text_add(text, "\n%s   lap %llu, offset %llu%s", side,
                     (pyfence_llu)(position / ring.lap),
                     (pyfence_llu)pyfence_ring_offset(ring, position),
                     pyfence_atomic_u32_load(event, PYFENCE_RELAXED) & 1 ? ", asleep" : "");
}

static const char *verdict(pyfence_ring ring, uint64_t read, uint64_t write)
{
    pyfence_record record;
    int status = pyfence_ring_read(ring, read, &record);

    if (status == PYFENCE_OK)
        return "a record is ready";
    if (status != PYFENCE_TIMEOUT)
        return "not a valid header";
    return read == write ? "the ring is empty" : "no record, though the producer has gone past";
}

void pyfence_rings_describe(const void *memory, const pyfence_rings_plan *plan, char *text)
{
    const struct pyfence_fifo_shared *shared = memory;
    pyfence_ring ring = ring_at(memory, plan->capacity);
    uint64_t write = pyfence_word(&shared->write), read = pyfence_word(&shared->read);
    uint64_t released = pyfence_word(&shared->released);

    pyfence_text_add(
        text, "\nring       %llu bytes, %s%s%s", (pyfence_llu)plan->capacity,
        plan->flags & PYFENCE_POLL ? "polling" : "sleeping",
        pyfence_atomic_u32_load(&shared->shutdown, PYFENCE_RELAXED) ? ", shut down" : "",
        pyfence_layout_intact(&shared->tag, PYFENCE_FIFO_TAG) ? "" : ", magic number overwritten");
    describe_side(text, "producer", ring, write, &shared->writable);
    if (write != 0 && pyfence_word(&shared->stalled_at) == write)
        pyfence_text_add(text, ", out of room");
    describe_side(text, "consumer", ring, read, &shared->readable);
    if (released != read)
        pyfence_text_add(text, ", holding on from offset %llu",
                         (pyfence_llu)pyfence_ring_offset(ring, released));
    if (pyfence_ring_holds(ring, read))
        pyfence_text_add(text, "\nnext       header 0x%llx: %s",
                         (pyfence_llu)pyfence_word(pyfence_ring_word(ring, read)),
                         verdict(ring, read, write));
}

const char *pyfence_rings_damage_name(int kind)
{
    static const char *const names[] = {[FLIP] = "flip",
                                        [TRUNCATE] = "truncate",
                                        [DROP] = "drop",
                                        [GARBLE] = "garble",
                                        [STALL] = "stall"};

    return kind >= FLIP && kind <= STALL ? names[kind] : NULL;
}

int pyfence_rings_damage(void *memory, int kind)
{
    const struct pyfence_fifo_shared *shared = memory;
    pyfence_ring ring = ring_at(memory, shared->capacity);
    uint64_t read = pyfence_word(&shared->read), *word = pyfence_ring_word(ring, read);
    /* Makes the record ours to change. Pairs with the release in pyfence_ring_publish(). */
    uint64_t header = pyfence_atomic_u64_load(word, PYFENCE_ACQUIRE), size = header >> 8;

    if ((header & 0xFF) != PYFENCE_RECORD_MESSAGE || size < 16 || size % 8 == 1)
        return 0;
    if (kind == FLIP)
        pyfence_ring_payload(ring, read)[size - 1] ^= 0x10;
    else if (kind == TRUNCATE)
        pyfence_word_set(word, header - 0x100);
    else if (kind == DROP)
        pyfence_word_set(word, size << 8 | PYFENCE_RECORD_SKIP);
    else
        pyfence_word_set(word, kind == GARBLE ? ~header : 0);
    return 1;
}
