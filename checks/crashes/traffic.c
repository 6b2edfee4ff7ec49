#include "traffic.h"

#include <string.h>

#include "../model_c/route.h"
#include "channel/handle.h"
#include "world.h"

enum { MOST_MESSAGES = 255, MOST_ROLES = 4 };
enum { BEGUN, SENT, REFUSED };

/* What a call may take beyond its timeout. Reading the clock takes time here too. */
#define LATENESS (2 * MS)

static int64_t lateness_after_a_fault;

static struct ledger {
    int count, events;
    struct message {
        uint64_t size;
        int state, begun_at, sent_at;
        bool received[MOST_ROLES];
    } messages[MOST_MESSAGES];
    int receiving[MOST_PROCESSES]; /* the role that it is receiving for, plus 1 */
} *ledger;

static unsigned char buffer[HUGE];
static int last_begun_at[MOST_ROLES]; /* of the messages that this process has received */

void open_ledger(void)
{
    ledger = notebook(sizeof *ledger);
}

void allow_lateness(int64_t ns)
{
    lateness_after_a_fault = ns;
}

static int in_time(int status, int64_t began, int64_t timeout_ns)
{
    int64_t late = now() - began - timeout_ns;

    if (timeout_ns < 0 || late <= LATENESS || was_stopped(this_process()))
        return status;
    if (!world->fault || late > lateness_after_a_fault)
        fail("a call of process %d with a timeout of %lld ms took %lld", this_process(),
             (long long)(timeout_ns / MS), (long long)((now() - began) / MS));
    lateness_after_a_fault -= late;
    return status;
}

/* Every byte of a message is its number. */
static struct message *begin(uint64_t size)
{
    struct message *message = &ledger->messages[++ledger->count];

    REQUIRE(ledger->count < MOST_MESSAGES && size <= HUGE);
    __builtin_memset(buffer, ledger->count, size);
    message->size = size;
    message->begun_at = ++ledger->events;
    return message;
}

static int finish(struct message *message, int status)
{
    message->state = status == PYFENCE_OK ? SENT : REFUSED;
    message->sent_at = ++ledger->events;
    for (int role = 0; role < MOST_ROLES; role++)
        REQUIRE(message->state == SENT || !message->received[role]);
    return status;
}

int put(pyfence_channel *channel, uint64_t size, int64_t timeout_ns)
{
    struct message *message = begin(size);
    int64_t began = now();
    int status = finish(message, pyfence_channel_send(channel, buffer, size, timeout_ns));

    if (status != PYFENCE_OK && message == &ledger->messages[ledger->count])
        ledger->messages[ledger->count--] = (struct message){0};
    return in_time(status, began, timeout_ns);
}

int put_in_place(pyfence_channel *channel, uint64_t size, int64_t timeout_ns)
{
    struct message *message = begin(size);
    pyfence_channel_view view;
    int status = pyfence_channel_reserve(channel, &view, size, timeout_ns);

    if (status == PYFENCE_OK) {
        memcpy(view.data, buffer, size);
        status = pyfence_channel_commit(&view, size, timeout_ns);
    }
    finish(message, status);
    pyfence_channel_release(&view);
    return status;
}

static void check_off(uint64_t role, uint64_t size)
{
    struct message *message = &ledger->messages[buffer[0]];

    if (!buffer[0] || buffer[0] > ledger->count || message->state == REFUSED)
        fail("message %d was never sent", buffer[0]);
    if (size != message->size || memcmp(buffer, buffer + 1, size - 1) != 0)
        fail("message %d is torn", buffer[0]);
    if (message->received[role])
        fail("message %d came twice", buffer[0]);
    if (message->state == SENT && message->sent_at < last_begun_at[role])
        fail("message %d came after a later one", buffer[0]);
    message->received[role] = true;
    if (message->begun_at > last_begun_at[role])
        last_begun_at[role] = message->begun_at;
}

static int receive(pyfence_channel *channel, pyfence_channel_view *view, int64_t timeout_ns)
{
    int64_t began = now();
    uint64_t size = 0;
    int status;

    ledger->receiving[this_process()] = (int)channel->role + 1;
    if (!view)
        status = pyfence_channel_recv(channel, buffer, sizeof buffer, &size, timeout_ns);
    else if ((status = pyfence_channel_borrow(channel, view, timeout_ns)) == PYFENCE_OK)
        memcpy(buffer, view->data, size = view->size);
    if (status == PYFENCE_OK)
        check_off(channel->role, size);
    ledger->receiving[this_process()] = 0;
    return in_time(status, began, timeout_ns);
}

int get(pyfence_channel *channel, int64_t timeout_ns)
{
    return receive(channel, NULL, timeout_ns);
}

int get_view(pyfence_channel *channel, pyfence_channel_view *view, int64_t timeout_ns)
{
    return receive(channel, view, timeout_ns);
}

int get_in_place(pyfence_channel *channel, int64_t timeout_ns)
{
    pyfence_channel_view view;
    int status = get_view(channel, &view, timeout_ns);

    pyfence_channel_release(&view);
    return status;
}

int drain(pyfence_channel *channel, int64_t timeout_ns)
{
    int status;

    while ((status = get(channel, timeout_ns)) == PYFENCE_OK)
        ;
    return status;
}

uint64_t backlog_of(pyfence_channel *channel)
{
    uint64_t count, nbytes;
    bool full;

    OK(pyfence_channel_backlog(channel, &count, &nbytes, &full));
    REQUIRE((count == 0) == (nbytes == 0));
    return count;
}

void require_none_lost(const pyfence_channel *channel)
{
    int excused = 0;

    for (int i = 0; i < MOST_PROCESSES; i++)
        excused += was_killed(i) && ledger->receiving[i] == (int)channel->role + 1;
    for (int i = 1; i <= ledger->count; i++)
        if (ledger->messages[i].state == SENT && !ledger->messages[i].received[channel->role] &&
            excused-- == 0)
            fail("message %d is lost", i);
}

void require_blocks_reclaimed(pyfence_channel *channel, uint64_t kept)
{
    pyfence_region *region = channel->heap.region;
    uint64_t blocks = pyfence_round_up(PYFENCE_HEADER_SIZE + region->header.size, PYFENCE_GRAIN);
    uint64_t in_use = 0, tables = 3 * PYFENCE_PAGE;
    pyfence_block *block;

    for (int64_t end = now() + LONG_IDLE; now() < end; pass(50 * MS))
        pyfence_channel_check(channel);
    for (uint64_t number = 0; pyfence_block_find(region, number, &block) == PYFENCE_OK; number++) {
        in_use += block->state % PYFENCE_BLOCK_STATES >= PYFENCE_BLOCK_HELD;
        REQUIRE(block->holders[0] == 0);
    }
    EXPECT(in_use, kept);
    EXPECT(pyfence_members_granted(region), 0);
    REQUIRE(memory_of(region->file, blocks) <= tables + kept * PYFENCE_GRAIN);
}

void require_end(int process, int64_t ns)
{
    for (int64_t end = now() + ns; !has_ended(process); pass(10 * MS))
        if (now() > end)
            fail("process %d still waits after %lld ms", process, (long long)(ns / MS));
}
