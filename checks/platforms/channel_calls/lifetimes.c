/* What close, fork, exit and a kill do to a channel. */
#include "support.h"

static int create(int kind, pyfence_channel **end)
{
    return kind == BROADCAST ? pyfence_broadcast_create(end, "name", 1, SMALL)
                             : pyfence_connection_create(end, "name", SMALL);
}

static int attach(int kind, pyfence_channel **end, int64_t timeout_ns)
{
    return (kind == BROADCAST ? pyfence_broadcast_attach : pyfence_connection_attach)(end, "name",
                                                                                      timeout_ns);
}

static void close_lets_the_receiver_drain(int kind)
{
    link_ends link = open_link(kind);

    OK(send_sized(link.sender, 1, 0));
    OK(send_sized(link.sender, 2000, 0));
    pyfence_channel_close(link.sender);
    expect(link.receiver, 1);
    expect(link.receiver, 2000);
    EQUAL(recv_status(link.receiver, 0), kind == QUEUE ? PYFENCE_TIMEOUT : PYFENCE_SHUTDOWN);
    pyfence_channel_close(link.receiver);
}

static void close_stops_the_sender(int kind)
{
    link_ends link = open_link(kind);

    pyfence_channel_close(link.receiver);
    EQUAL(send_sized(link.sender, 1, 0), kind == QUEUE ? PYFENCE_OK : PYFENCE_SHUTDOWN);
    pyfence_channel_close(link.sender);
}

static void a_forked_child_has_the_handles(int kind)
{
    link_ends link = open_link(kind);
    pid_t child;

    IN_CHILD(child, for (uint64_t size = 1; size < LARGE; size *= 3)
                        OK(send_sized(link.sender, size, PYFENCE_FOREVER)));
    for (uint64_t size = 1; size < LARGE; size *= 3)
        expect(link.receiver, size);
    exited(child);
    close_link(link);
}

static void a_child_that_exits_or_dies_takes_nothing_along(int kind)
{
    link_ends link = open_link(kind);
    pyfence_channel_view view;
    pid_t child;

    OK(send_sized(link.sender, LARGE, 0));
    OK(pyfence_channel_borrow(link.receiver, &view, 0));
    IN_CHILD(child, pyfence_channel_release(&view); close_link(link));
    exited(child);
    IN_CHILD(child, nap());
    exited(child);
    IN_CHILD(child, die());
    died(child);
    OK(send_sized(link.sender, LARGE + 1, 0));
    expect(link.receiver, LARGE + 1);
    HOLDS(filled(view.data, LARGE));
    pyfence_channel_release(&view);
    close_link(link);
}

/* The child ends once the parent has attached, and has had time to fall asleep. */
static void creator_ends(int kind, void (*end)(void), int verdict)
{
    pyfence_channel *writer, *reader, *successor, *newcomer;
    pid_t child;

    IN_CHILD(child, OK(create(kind, &writer)); OK(send_sized(writer, LARGE, 0));
             OK(send_sized(writer, LARGE + 1, PYFENCE_FOREVER));
             OK(send_sized(writer, LARGE + 2, PYFENCE_FOREVER)); nap(); end());
    OK(attach(kind, &reader, PYFENCE_FOREVER));
    for (uint64_t i = 0; i < 3; i++)
        expect(reader, LARGE + i);
    EQUAL(recv_status(reader, PYFENCE_FOREVER), verdict);
    EQUAL(pyfence_channel_poll(reader, PYFENCE_FOREVER), verdict);
    (end == die ? died : exited)(child);
    if (end == die) { /* the name can be taken over while the old reader is open */
        EQUAL(attach(kind, &newcomer, 0), PYFENCE_NOT_FOUND);
        OK(create(kind, &successor));
        EQUAL(recv_status(reader, 0), PYFENCE_PEER_DIED);
        pyfence_channel_close(reader);
        OK(attach(kind, &reader, 0));
        OK(send_sized(successor, 1, 0));
        expect(reader, 1);
        pyfence_channel_close(successor);
    }
    pyfence_channel_close(reader);
}

static void exit_without_close_is_a_shutdown(void)
{
    creator_ends(CONNECTION, leave, PYFENCE_SHUTDOWN);
    creator_ends(BROADCAST, leave, PYFENCE_SHUTDOWN);
}

static void a_killed_creator_is_noticed_and_succeeded(void)
{
    creator_ends(CONNECTION, die, PYFENCE_PEER_DIED);
    creator_ends(BROADCAST, die, PYFENCE_PEER_DIED);
}

static void a_waiting_sender_notices_a_killed_receiver(void)
{
    for (int kind = CONNECTION; kind <= BROADCAST; kind++) {
        pyfence_channel *writer, *reader;
        pid_t child;

        IN_CHILD(child, OK(attach(kind, &reader, PYFENCE_FOREVER));
                 OK(pyfence_channel_poll(reader, PYFENCE_FOREVER)); nap(); die());
        OK(create(kind, &writer));
        for (int status; (status = send_sized(writer, 100, PYFENCE_FOREVER)) != PYFENCE_PEER_DIED;)
            OK(status);
        died(child);
        pyfence_channel_close(writer);
    }
}

static void one_attacher_too_many_is_refused(void)
{
    for (int kind = CONNECTION; kind <= BROADCAST; kind++) {
        pyfence_channel *other;
        link_ends link;

        OK(create(kind, &link.sender));
        OK(attach(kind, &link.receiver, 0));
        EQUAL(attach(kind, &other, PYFENCE_FOREVER), PYFENCE_REFUSED);
        EQUAL(errno, ECONNREFUSED);
        HOLDS(strstr(pyfence_last_error(), "create"));
        EQUAL(create(kind, &other), PYFENCE_EXISTS);
        close_link(link);
    }
}

static void a_killed_senders_room_comes_back(void)
{
    link_ends link = open_link(QUEUE);
    pyfence_channel_view view;
    pid_t child;

    IN_CHILD(child, OK(pyfence_channel_reserve(link.sender, &view, LARGE, 0)); die());
    died(child);
    OK(send_sized(link.sender, LARGE + 1, PYFENCE_FOREVER));
    expect(link.receiver, LARGE + 1);
    close_link(link);
}

void test_lifetimes(void)
{
    RUN_ON_EACH_KIND(close_lets_the_receiver_drain);
    RUN_ON_EACH_KIND(close_stops_the_sender);
    RUN_ON_EACH_KIND(a_forked_child_has_the_handles);
    RUN_ON_EACH_KIND(a_child_that_exits_or_dies_takes_nothing_along);
    RUN(exit_without_close_is_a_shutdown);
    RUN(a_killed_creator_is_noticed_and_succeeded);
    RUN(a_waiting_sender_notices_a_killed_receiver);
    RUN(one_attacher_too_many_is_refused);
    RUN(a_killed_senders_room_comes_back);
}
