/* The FIFO between two native threads. Each side keeps changing the call that it uses. Nothing but
 * the FIFO orders the two while a ring is in use, so nothing else can hide a missing fence. */
#include "workload.h"

#include <stdlib.h>

#include "../handoff/fifo_private.h"
#include "../os/clock.h"
#include "../os/thread.h"
#include "random.h"
#include "rings.h"

#define COUNT(array) ((uint32_t)(sizeof(array) / sizeof *(array)))

enum {
    LONGEST_BURST = 64, /* calls of one kind in a row */
    LONGEST_BATCH = 16,
    BURSTS_PER_PAUSE = 128,
    LONGEST_PAUSE_NS = 200000, /* long enough for the other side to fall asleep */
    RACE_NS = 1000,
    RACES_PER_LESSON = 256,
    SLOW_MESSAGES = 24,
    JUNK = PYFENCE_RECORD_MESSAGE,
    WRONG = -1 /* a status of our own: `why` says what is wrong */
};

typedef enum { SMALL, LARGE, ONE_BY_ONE } mode;

typedef struct trial trial;

typedef struct {
    trial *trial;
    pyfence_fifo fifo;
    uint64_t random;
    uint64_t next;   /* the number of the next message; the other side may look */
    uint64_t nbytes; /* checked, but not yet counted */
    unsigned char *buffer;
    char why[PYFENCE_STRESS_TEXT];
} side;

/* The life of one ring. */
struct trial {
    pyfence_stress *stress;
    pyfence_rings_plan plan;
    pyfence_fifo creator;
    void *memory;
    uint64_t number, nbytes;
    mode mode;
    int damage;
    side producer, consumer;
};

typedef struct {
    const char *name;
    int (*call)(side *);
    bool may_time_out;
} way;

static int go(const way *w, side *s)
{
    int status = w->call(s);

    if (status != PYFENCE_TIMEOUT || w->may_time_out)
        return status;
    pyfence_text_add(s->why, "at message %llu: a wait without a timeout gave up",
                     (pyfence_llu)s->next);
    return WRONG;
}

static uint32_t below(side *s, uint64_t bound)
{
    return pyfence_random_below(&s->random, (uint32_t)bound);
}

static void advance(side *s, uint64_t count)
{
    pyfence_word_set(&s->next, s->next + count);
}

static unsigned char *unaligned(side *s)
{
    return s->buffer + below(s, 8);
}

/* A timeout that often runs out. The caller comes back later. */
static int64_t impatient(side *s)
{
    return below(s, 2) ? 0 : below(s, 20000);
}

/* The producer's calls. */

static int put_within(side *s, int64_t timeout_ns)
{
    unsigned char *data = unaligned(s);
    uint64_t size = pyfence_messages_write(&s->trial->plan.stream, s->next, data);
    int status = pyfence_fifo_put(&s->fifo, data, size, timeout_ns);

    advance(s, status == PYFENCE_OK);
    return status;
}

static int put(side *s)
{
    return put_within(s, PYFENCE_FOREVER);
}

static int try_put(side *s)
{
    return put_within(s, impatient(s));
}

static int put_many(side *s)
{
    const pyfence_rings_plan *plan = &s->trial->plan;
    uint64_t count = 1 + below(s, LONGEST_BATCH), left = plan->count - s->next, sent;
    uint64_t sizes[LONGEST_BATCH];
    pyfence_span spans[LONGEST_BATCH];
    unsigned char *data = unaligned(s);
    int status;

    count = pyfence_messages_write_many(&plan->stream, s->next, count < left ? count : left, data,
                                        plan->capacity, sizes);
    for (uint64_t i = 0; i < count; data += sizes[i++]) {
        spans[i].data = data;
        spans[i].size = sizes[i];
    }
    status = pyfence_fifo_put_many(&s->fifo, spans, count, &sent,
                                   below(s, 4) ? PYFENCE_FOREVER : impatient(s));
    advance(s, sent);
    return status;
}

/* Reserves up to `spare` bytes more than the next message needs, and writes to all of them. */
static int fill_in_place(side *s, uint64_t spare, uint64_t *size)
{
    const pyfence_messages *stream = &s->trial->plan.stream;
    void *data;
    int status;

    *size = pyfence_messages_size(stream, s->next);
    spare = below(s, 1 + (spare < stream->longest - *size ? spare : stream->longest - *size));
    status = pyfence_fifo_reserve(&s->fifo, *size + spare, &data, PYFENCE_FOREVER);
    if (status == PYFENCE_OK) {
        pyfence_messages_write(stream, s->next, data);
        memset((unsigned char *)data + *size, JUNK, (size_t)spare);
    }
    return status;
}

static int reserve(side *s)
{
    uint64_t size;
    int status = fill_in_place(s, below(s, 2) ? 0 : 100, &size);

    if (status != PYFENCE_OK)
        return status;
    status = below(s, 2) ? pyfence_fifo_commit(&s->fifo, size)
                         : pyfence_fifo_commit_held(&s->fifo, size);
    advance(s, status == PYFENCE_OK);
    return status;
}

static int cancel(side *s)
{
    uint64_t size;
    int status = fill_in_place(s, 100, &size);

    if (status != PYFENCE_OK)
        return status;
    status = below(s, 2) ? pyfence_fifo_cancel(&s->fifo)
                         : pyfence_fifo_commit_held(&s->fifo, PYFENCE_FIFO_NONE);
    return status == PYFENCE_OK ? put(s) : status;
}

/* The consumer's calls. */

static int check(void *context, const void *data, uint64_t size)
{
    side *s = context;

    if (!pyfence_messages_check(&s->trial->plan.stream, s->next, data, size, s->why))
        return WRONG;
    s->nbytes += size;
    advance(s, 1);
    return PYFENCE_OK;
}

static int get_within(side *s, uint64_t room, int64_t timeout_ns)
{
    unsigned char *data = unaligned(s);
    uint64_t size;
    int status;

    data[room] = JUNK;
    status = pyfence_fifo_get(&s->fifo, data, room, &size, timeout_ns);
    if (status == PYFENCE_TOO_SMALL && size > room && size <= s->trial->plan.capacity)
        return get_within(s, size, timeout_ns);
    if (status != PYFENCE_OK || data[room] == JUNK)
        return status == PYFENCE_OK ? check(s, data, size) : status;
    pyfence_text_add(s->why, "message %llu overran a buffer of %llu bytes", (pyfence_llu)s->next,
                     (pyfence_llu)room);
    return WRONG;
}

static int get(side *s)
{
    return get_within(s, s->trial->plan.stream.longest, PYFENCE_FOREVER);
}

static int try_get(side *s)
{
    return get_within(s, s->trial->plan.stream.longest, impatient(s));
}

static int get_tightly(side *s)
{
    return get_within(s, below(s, 32), PYFENCE_FOREVER);
}

static int check_or_decline(void *context, const void *data, uint64_t size)
{
    return below(context, 16) ? check(context, data, size) : PYFENCE_TOO_SMALL;
}

static int drain(side *s)
{
    int status = pyfence_fifo_drain(&s->fifo, check_or_decline, s, 1 + below(s, LONGEST_BATCH),
                                    PYFENCE_FOREVER);

    return s->why[0] ? WRONG : status == PYFENCE_TOO_SMALL ? PYFENCE_OK : status;
}

static int peek(side *s)
{
    const void *data;
    uint64_t size;
    int status = pyfence_fifo_peek(&s->fifo, &data, &size, PYFENCE_FOREVER);

    if (status == PYFENCE_OK)
        status = check(s, data, size);
    return status == PYFENCE_OK ? pyfence_fifo_consume(&s->fifo) : status;
}

/* The two loops. */

static const way ways_in[] = {{"put", put, false},
                              {"put with a timeout", try_put, true},
                              {"put_many", put_many, true},
                              {"reserve and commit", reserve, false},
                              {"reserve and cancel", cancel, false}};

static const way ways_out[] = {{"get", get, false},
                               {"get with a timeout", try_get, true},
                               {"get into a short buffer", get_tightly, false},
                               {"drain", drain, false},
                               {"peek and consume", peek, false}};

static void fail(side *s, const char *call, int status)
{
    if (status != WRONG)
        pyfence_text_add(s->why, "at message %llu: %s", (pyfence_llu)s->next,
                         pyfence_status_text(status));
    pyfence_stress_fail(s->trial->stress, "%s\ncall       %s", s->why, call);
}

static bool attach(side *s)
{
    int status = pyfence_fifo_attach(&s->fifo, s->trial->memory, s->trial->nbytes);

    if (status != PYFENCE_OK)
        fail(s, "attach", status);
    return status == PYFENCE_OK;
}

static void dawdle(side *s, uint64_t most_ns)
{
    int64_t until = pyfence_os_now() + below(s, most_ns);

    while (pyfence_os_now() < until) {
    }
}

/* Lets the other side run dry and fall asleep, and comes back with a new handle. */
static bool take_a_break(side *s)
{
    dawdle(s, LONGEST_PAUSE_NS);
    return attach(s);
}

static bool is_shut_down(const trial *t)
{
    return pyfence_atomic_u32_load(&t->creator.shared->shutdown, PYFENCE_RELAXED);
}

/* In a stream the next put makes up for a lost wake-up. This turns one into a hang. */
static void await_consumer(trial *t)
{
    int64_t spin_until = pyfence_os_now() + LONGEST_PAUSE_NS;

    if (t->plan.count == UINT64_MAX)
        return; /* a damaged ring may never catch up */
    while (pyfence_word(&t->consumer.next) < t->producer.next && !is_shut_down(t))
        if (pyfence_os_now() > spin_until)
            pyfence_os_nap(10000);
}

static bool send_by(side *s, const way *in, uint32_t calls)
{
    int status = PYFENCE_OK;

    while (calls-- > 0 && status == PYFENCE_OK && s->next < s->trial->plan.count)
        status = go(in, s);
    if (status == PYFENCE_OK || status == PYFENCE_TIMEOUT)
        return true;
    fail(s, in->name, status);
    return false;
}

static bool send_burst(trial *t)
{
    side *s = &t->producer;
    const way *in = &ways_in[below(s, COUNT(ways_in))];

    if (below(s, BURSTS_PER_PAUSE) > 0)
        return send_by(s, in, 1 + below(s, LONGEST_BURST));
    if (!take_a_break(s) || !send_by(s, in, 1))
        return false;
    await_consumer(t);
    return true;
}

/* Aims a message at the moment when the consumer falls asleep. A few slow ones teach the consumer
 * not to spin first. Both sides then dawdle a little, so that either may come first. */
static bool send_one(trial *t)
{
    side *s = &t->producer;

    await_consumer(t);
    dawdle(s, s->next % RACES_PER_LESSON < SLOW_MESSAGES ? 2 * LONGEST_PAUSE_NS : RACE_NS / 2);
    return send_by(s, &ways_in[0], 1);
}

static void produce(void *context)
{
    trial *t = context;
    side *s = &t->producer;
    bool sound = attach(s);

    while (sound && s->next < t->plan.count && pyfence_stress_going(t->stress))
        sound = t->mode == ONE_BY_ONE ? send_one(t) : send_burst(t);
    if (below(s, 4) == 0)
        take_a_break(s);
    pyfence_fifo_shutdown(&t->creator);
}

static void consume(trial *t)
{
    side *s = &t->consumer;
    int status = attach(s) ? PYFENCE_OK : WRONG;

    while (status == PYFENCE_OK || status == PYFENCE_TIMEOUT) {
        const way *out = &ways_out[below(s, COUNT(ways_out))];
        uint64_t first = s->next;
        uint64_t last = first + below(s, t->mode == ONE_BY_ONE ? 4 : LONGEST_BURST);

        if (below(s, BURSTS_PER_PAUSE) == 0 && !take_a_break(s))
            break;
        do {
            if (t->damage && pyfence_rings_damage(t->memory, t->damage))
                t->damage = 0;
            if (t->mode == ONE_BY_ONE)
                dawdle(s, RACE_NS);
            status = go(out, s);
        } while (s->next <= last && status == PYFENCE_OK);
        pyfence_stress_count(t->stress, s->next - first, s->nbytes);
        s->nbytes = 0;
        if (status != PYFENCE_OK && status != PYFENCE_TIMEOUT && status != PYFENCE_SHUTDOWN)
            fail(s, out->name, status);
    }
}

static void rescue(void *context, char *text)
{
    trial *t = context;

    pyfence_text_add(text, "\nmessages   %llu sent and %llu checked through ring number %llu",
                     (pyfence_llu)pyfence_word(&t->producer.next),
                     (pyfence_llu)pyfence_word(&t->consumer.next), (pyfence_llu)t->number);
    pyfence_rings_describe(t->memory, &t->plan, text);
    pyfence_fifo_shutdown(&t->creator);
}

static void exchange(trial *t)
{
    pyfence_thread *producer = pyfence_thread_start(produce, t);

    if (!producer) {
        pyfence_stress_fail(t->stress, "the system refused a thread");
        return;
    }
    consume(t);
    if (!is_shut_down(t))
        pyfence_stress_fail(t->stress, "the consumer was told of a shutdown that never happened");
    pyfence_thread_join(producer);
    if (t->consumer.next != t->producer.next)
        pyfence_stress_fail(t->stress, "the shutdown overtook messages that were put before it");
    else if (pyfence_fifo_put(&t->creator, "", 0, 0) != PYFENCE_SHUTDOWN)
        pyfence_stress_fail(t->stress, "a put after the shutdown was not refused");
}

static bool equip(trial *t, side *s, unsigned role)
{
    s->trial = t;
    s->random = pyfence_random_at(~t->plan.stream.seed, role);
    s->buffer = malloc((size_t)t->plan.capacity + 8);
    return s->buffer != NULL;
}

static void run_rings(pyfence_stress *stress, const pyfence_stress_options *options, mode how)
{
    for (uint64_t number = 0; pyfence_stress_going(stress); number++) {
        trial t;
        int status = PYFENCE_SYSTEM;

        memset(&t, 0, sizeof t);
        pyfence_rings_choose(&t.plan, options, how == LARGE, number);
        if (how == ONE_BY_ONE && !options->sabotage) /* a polling ring has no wake-up to lose */
            t.plan.count %= t.plan.flags & PYFENCE_POLL ? 4 : 1024;
        t.mode = how;
        t.stress = stress;
        t.number = number;
        t.damage = options->sabotage;
        t.nbytes = pyfence_fifo_nbytes(t.plan.capacity);
        t.memory = malloc((size_t)t.nbytes); /* of the exact size, for a sanitizer to guard */
        if (t.memory && equip(&t, &t.producer, 0) && equip(&t, &t.consumer, 1)) {
            memset(t.memory, JUNK, (size_t)t.nbytes);
            status = pyfence_fifo_create(&t.creator, t.memory, t.nbytes, t.plan.flags);
        }
        if (status == PYFENCE_OK) {
            pyfence_stress_on_failure(stress, rescue, &t);
            exchange(&t);
            pyfence_stress_on_failure(stress, NULL, NULL);
        } else {
            pyfence_stress_fail(stress, "making a ring of %llu bytes: %s",
                                (pyfence_llu)t.plan.capacity, pyfence_status_text(status));
        }
        free(t.consumer.buffer);
        free(t.producer.buffer);
        free(t.memory);
    }
}

void pyfence_stress_small_rings(pyfence_stress *stress, const pyfence_stress_options *options)
{
    run_rings(stress, options, SMALL);
}

void pyfence_stress_large_rings(pyfence_stress *stress, const pyfence_stress_options *options)
{
    run_rings(stress, options, LARGE);
}

void pyfence_stress_wake_ups(pyfence_stress *stress, const pyfence_stress_options *options)
{
    run_rings(stress, options, ONE_BY_ONE);
}
