/* Pipe, Queue and Broadcast. */
#include "channel/handle.h"
#include "scenario.h"

enum { ROUNDS = 300, RING = 4096, LONG = 20000, HANDLES = 3 };

typedef int (*attacher)(pyfence_channel **, const char *, int64_t);

static pyfence_channel *handles[HANDLES];
static pyfence_channel_view views[HANDLES];

/* Handles of one process share a member and its locks, which would order what processes do not.
 * So each handle forgets the others. */
static void attach_as_other_processes(attacher attach)
{
    for (unsigned i = 1; i < HANDLES; i++) {
        pyfence_process.regions = NULL;
        OK(attach(&handles[i], pyfence_channel_name(handles[0]), 0));
    }
}

static void make_queue(void)
{
    OK(pyfence_queue_create(&handles[0], NULL, 16, 0));
    attach_as_other_processes(pyfence_queue_attach);
}

static void make_broadcast(void)
{
    OK(pyfence_broadcast_create(&handles[0], NULL, HANDLES - 1, RING));
    attach_as_other_processes(pyfence_broadcast_attach);
}

static void send_from(unsigned handle, uint64_t size)
{
    static const unsigned char data[LONG] = {1};

    OK(pyfence_channel_send(handles[handle], data, size, PATIENCE));
}

static void receive_by(unsigned handle)
{
    unsigned char data[LONG];
    uint64_t size;

    OK(pyfence_channel_recv(handles[handle], data, sizeof data, &size, PATIENCE));
    REQUIRE(data[0] == 1);
}

static void find_nothing(unsigned handle)
{
    uint64_t size;

    REQUIRE(pyfence_channel_try_recv(handles[handle], NULL, 0, &size, NULL) == PYFENCE_TIMEOUT);
}

/* It uses the ring, the chunks and the blocks several times over. */
static void send_all(void)
{
    for (unsigned round = 0; round < ROUNDS; round++)
        send_from(0, round % 16 ? 1 + 3 * round : LONG);
}

static void first_reader(void)
{
    for (unsigned round = 0; round < 2 * ROUNDS; round++)
        receive_by(1);
}

static void second_reader(void)
{
    for (unsigned round = 0; round < 2 * ROUNDS; round++)
        receive_by(2);
}

static void send_one(void)
{
    send_from(0, 1);
}

static void receive_one(void)
{
    receive_by(1);
}

static void look(void)
{
    find_nothing(1);
}

static void prepare(void)
{
    OK(pyfence_channel_prepare(handles[1]));
}

static void release_first_view(void)
{
    pyfence_channel_release(&views[1]);
}

static void release_second_view(void)
{
    pyfence_channel_release(&views[2]);
}

static void describe(void)
{
    pyfence_channel_info info;

    pyfence_channel_describe(handles[0], &info);
}

static void close_it(void)
{
    pyfence_channel_close(handles[2]);
}

void scenarios(void)
{
    make_queue();
    scenario_in_turn(describe, describe); /* the mutex */
    scenario_in_turn(prepare, prepare);   /* the membership */
    look();
    scenario_in_turn(look, look); /* the hazard pointer, as the lock between threads */
    send_one(), receive_one();
    scenario_in_turn(send_one, receive_one);

    send_one();
    OK(pyfence_channel_borrow(handles[2], &views[2], 0));
    scenario_in_turn(release_second_view, close_it); /* the last reference frees the handle */

    make_broadcast();
    send_one();
    scenario_in_turn(send_one, send_one); /* the senders' lock */
    receive_one(), receive_one();
    scenario_in_turn(receive_one, look); /* a cursor that receivers share */

    make_broadcast();
    send_from(0, LONG);
    for (unsigned i = 1; i < HANDLES; i++)
        OK(pyfence_channel_borrow(handles[i], &views[i], 0));
    scenario_in_turn(release_first_view, release_second_view); /* the last holder frees the block */

    make_broadcast();
    TOGETHER(send_all, send_all, first_reader, second_reader);
    make_queue();
    TOGETHER(send_all, send_all, send_all, send_all, first_reader, second_reader);
}
