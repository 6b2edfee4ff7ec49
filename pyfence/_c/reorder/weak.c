#define _GNU_SOURCE
#include "weak.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

enum { LONGEST_DELAY_NS = 10000000, LOCK_PATIENCE_NS = 100000 };
enum { FIRST_LINGER_NS = 4000000, LINGER_NS = 50000 };

board *weak_board;

static struct {
    uint32_t pid, slot; /* processes that share a slot only miss less */
    uint32_t releases, unreleased_steps, unpaced_steps;
    bool has_read; /* another's store, since it last lingered */
    uint64_t random, chances, last_step;
    uint64_t acquired, released[SLOTS]; /* the last acquire, and the board's times at it */
    uint64_t floor;                     /* no store that was made by then may be missed */
    uint64_t unfollowed;                /* the last access that was not followed */
    uint64_t doubt;                     /* the last load from a store that was not followed */
    struct {
        uint64_t made;
        uint32_t releases;
    } latest[SLOTS]; /* each writer's latest store that was read */
} me;

static uint64_t get(const uint64_t *word)
{
    return __atomic_load_n(word, __ATOMIC_SEQ_CST);
}

static uint64_t later(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static void advance(uint64_t *time, uint64_t to)
{
    for (uint64_t old; (old = get(time)) < to && !__sync_bool_compare_and_swap(time, old, to);)
        ;
}

static bool one_in(uint64_t n)
{
    return mix(++me.random, 0) % n == 0;
}

void weak_join(board *it)
{
    uint64_t ticket = __sync_fetch_and_add(&it->processes, 1);

    weak_board = it;
    memset(&me, 0, sizeof me);
    me.pid = (uint32_t)getpid();
    me.slot = ticket % SLOTS;
    me.random = mix(it->seed, ticket);
    weak_unfollowed();
}

void weak_flush(void)
{
    advance(&weak_board->flushed, now_ns());
    me.unreleased_steps = 0;
}

void weak_unfollowed(void)
{
    me.floor = me.unfollowed = me.doubt = now_ns();
}

/* A store that was not followed may have been a release of any store before it. So after a load
 * from one, both kinds of fence take in all that was made by the time of that load. */
void weak_fence(int effects)
{
    if (effects & RELEASES) {
        advance(&weak_board->unfollowed, me.doubt);
        advance(&weak_board->released[me.slot], now_ns());
        me.releases++;
        me.unreleased_steps = 0;
    }
    if (effects & ACQUIRES) {
        __sync_synchronize();
        me.acquired = now_ns();
        for (int slot = 0; slot < SLOTS; slot++)
            me.released[slot] = get(&weak_board->released[slot]);
        me.floor = later(later(me.floor, me.doubt), get(&weak_board->unfollowed));
    }
}

/* Always at first, for a test may have few hand-offs; then often for a few hundred; and rarely in a
 * long run. The first few times are long, unless this is a reader too, which would fall behind. */
void weak_linger(void)
{
    uint64_t chance = me.chances;
    long time = chance < 12 && !me.has_read ? FIRST_LINGER_NS >> chance / 2 : LINGER_NS;

    if (me.unreleased_steps < 2)
        return;
    me.chances++;
    me.has_read = false;
    me.unpaced_steps = 0;
    if (chance < 12 || one_in(chance < 16384 ? 2 + chance / 128 : 130))
        nanosleep(&(struct timespec){.tv_nsec = time}, NULL);
}

void weak_pace(void)
{
    if (me.unpaced_steps >= 16)
        weak_linger();
}

/* Returns NULL if the holder is slow, stopped or dead. The access then goes unrecorded. */
static cell *lock(place word, uint64_t *now)
{
    cell *it = &weak_board->cells[(mix(word.file, word.offset >> 9) + word.offset / 8) % CELLS];

    for (;; __builtin_ia32_pause()) {
        uint64_t since = __sync_val_compare_and_swap(&it->locked, 0, *now = now_ns());

        if (!since)
            return it;
        if (*now > since + LOCK_PATIENCE_NS)
            return NULL;
    }
}

static void unlock(cell *it)
{
    __atomic_store_n(&it->locked, 0, __ATOMIC_RELEASE);
}

/* Makes the cell stand for the word, which holds `value`. Returns whether it already did. */
static bool confirm(cell *it, place word, uint64_t value, uint64_t now)
{
    bool known = it->file == word.file && it->offset == word.offset && it->value == value;
    bool recent = it->checked > later(me.unfollowed, get(&weak_board->flushed));

    if (!known)
        it->count = 0;
    it->file = word.file;
    it->offset = word.offset;
    it->value = value;
    it->checked = now;
    return known && recent;
}

static bool may_miss(const store *it, uint64_t now)
{
    return !(it->seen >> me.slot & 1) && it->made + LONGEST_DELAY_NS > now &&
           it->made > later(later(me.floor, me.released[it->slot]), get(&weak_board->flushed)) &&
           (!it->read || it->read > me.acquired);
}

/* Marks the first `count` stores that overlap `mask`, and those that they overwrote, as seen. */
static void see(cell *it, uint64_t count, uint64_t mask, uint64_t now)
{
    while (count--) {
        store *each = &it->history[count];

        if (!(each->mask & mask))
            continue;
        mask |= each->mask;
        each->seen |= UINT64_C(1) << me.slot;
        if (!each->read && each->pid != me.pid)
            each->read = now;
        if (each->made > me.latest[each->slot].made) {
            me.latest[each->slot].made = each->made;
            me.latest[each->slot].releases = each->releases;
        }
    }
}

/* Whether a later store of the same writer has been read. Missing this one then shows a fault. */
static bool is_passed(const store *it)
{
    return me.latest[it->slot].made > it->made;
}

static void report(const store *missed, uint64_t now, site at)
{
    enum cause cause = !is_passed(missed)                                     ? WITHHELD
                       : me.latest[missed->slot].releases == missed->releases ? OVERTAKEN
                                                                              : EARLY;

    board_count_miss(weak_board, &(miss){.last = now,
                                         .cause = cause,
                                         .writer = missed->pid,
                                         .reader = me.pid,
                                         .stored = missed->at,
                                         .loaded = at});
    weak_board->counts[me.slot].stale++;
}

uint64_t weak_load(place word, uint64_t *mask, bool newest, site at)
{
    uint64_t now, others = 0, count;
    cell *it = lock(word, &now);
    uint64_t real = get(word.real), value = real;
    const store *missed = NULL;

    weak_board->counts[me.slot].loads++;
    if (!it) {
        weak_flush();
        *mask = UINT64_MAX;
        return real;
    }
    if (!confirm(it, word, real, now))
        me.doubt = now_ns();
    for (count = it->count; count; count--) {
        const store *each = &it->history[count - 1];

        if (!(each->mask & *mask))
            continue;
        me.has_read |= !newest && !(each->seen >> me.slot & 1);
        if (newest || !may_miss(each, now) || one_in(is_passed(each) ? 5 : 2))
            break;
        value = (value & ~each->mask) | (each->before & each->mask);
        missed = each;
    }
    see(it, count, *mask, now);
    if ((value ^ real) & *mask)
        report(missed, now, at);

    /* The step may go on to other bytes. They come from this same moment, so that an item which
     * is read byte by byte does not tear, unless they have stores that were not looked at. */
    for (count = 0; count < it->count; count++)
        if (!(it->history[count].mask & *mask))
            others |= it->history[count].mask;
    *mask = ~others;
    unlock(it);
    return value;
}

static void record(cell *it, uint64_t value, uint64_t mask, uint64_t made, site at)
{
    if (it->count == HISTORY)
        memmove(it->history, it->history + 1, --it->count * sizeof(store));
    it->history[it->count++] = (store){.before = it->value,
                                       .mask = mask,
                                       .made = made,
                                       .seen = UINT64_C(1) << me.slot,
                                       .pid = me.pid,
                                       .slot = me.slot,
                                       .releases = me.releases,
                                       .at = at};
    it->value = value;
    me.unreleased_steps += made != me.last_step;
    me.unpaced_steps += made != me.last_step;
    me.last_step = made;
    weak_board->counts[me.slot].stores++;
}

/* Returns the whole word as it was. `made` is 0 if the caller uses that. */
static uint64_t modify(place word, enum update how, uint64_t operand, uint64_t expected,
                       uint64_t mask, uint64_t made, site at)
{
    uint64_t now, old, new;
    cell *it = lock(word, &now);
    bool writes;

    do {
        old = get(word.real);
        new = (old & ~mask) | ((how == ADD ? (old & mask) + operand : operand) & mask);
        writes = how != COMPARE_EXCHANGE || (old & mask) == (expected & mask);
    } while (writes && !__sync_bool_compare_and_swap(word.real, old, new));
    if (!it) {
        weak_flush();
        return old;
    }
    if (!confirm(it, word, old, now) && !made)
        me.doubt = now_ns();
    see(it, it->count, mask, now);
    if (writes)
        record(it, new, mask, made ? made : now, at);
    unlock(it);
    return old;
}

void weak_store(place word, uint64_t value, uint64_t mask, uint64_t made, site at)
{
    modify(word, EXCHANGE, value, 0, mask, made, at);
}

uint64_t weak_update(place word, enum update how, uint64_t operand, uint64_t expected,
                     uint64_t mask, site at)
{
    return modify(word, how, operand, expected, mask, 0, at) & mask;
}
