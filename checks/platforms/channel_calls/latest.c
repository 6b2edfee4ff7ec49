/* The calls of a latest, whose writer never waits. */
#include "support.h"

#include <poll.h>
#include <pthread.h>
#include <stdlib.h>

static link_ends open_latest(uint64_t keep)
{
    link_ends link;

    OK(pyfence_latest_create(&link.sender, "name", keep));
    OK(pyfence_latest_attach(&link.receiver, "name", 0));
    return link;
}

static void expect_newest(pyfence_channel *reader, uint64_t size)
{
    void *data = malloc((size_t)size);
    uint64_t found;

    EQUAL(pyfence_channel_peek(reader, data, size - 1, &found, PATIENCE), PYFENCE_TOO_SMALL);
    EQUAL(found, size);
    OK(pyfence_channel_peek(reader, data, size, &found, 0));
    HOLDS(found == size && filled(data, size));
    free(data);
}

static void the_newest_are_kept_and_the_rest_counted(void)
{
    static const uint64_t sizes[] = {1, 2010, 65500, LARGE}; /* two of the runs cross a limit */

    for (size_t i = 0; i < COUNT(sizes); i++) {
        link_ends link = open_latest(2);

        for (uint64_t more = 0; more < 40; more++)
            OK(send_sized(link.sender, sizes[i] + more, 0));
        expect_newest(link.receiver, sizes[i] + 39);
        EQUAL(recv_status(link.receiver, 0), PYFENCE_TOO_SMALL);
        EQUAL(pyfence_latest_missed(link.receiver), 0);
        expect(link.receiver, sizes[i] + 38);
        expect(link.receiver, sizes[i] + 39);
        EQUAL(pyfence_latest_missed(link.receiver), 38);
        EQUAL(recv_status(link.receiver, MOMENT), PYFENCE_TIMEOUT);
        close_link(link);
    }
}

static void a_view_outlives_its_value(void)
{
    link_ends link = open_latest(1);
    pyfence_channel_view view;

    OK(pyfence_channel_reserve(link.sender, &view, LARGE, 0));
    fill(view.data, LARGE);
    OK(pyfence_channel_commit(&view, LARGE, 0));
    OK(pyfence_channel_borrow(link.receiver, &view, 0));
    for (uint64_t more = 1; more < 10; more++)
        OK(send_sized(link.sender, LARGE + more, 0));
    close_link(link);
    HOLDS(view.size == LARGE && filled(view.data, LARGE));
    pyfence_channel_release(&view);
}

static void *peek_at_the_first(void *reader)
{
    expect_newest(reader, 9);
    return NULL;
}

static void the_first_value_ends_each_wait(void)
{
    link_ends link = open_latest(1);
    struct pollfd watched = {-1, POLLIN, 0};
    pthread_t thread;
    uint64_t size;

    EQUAL(pyfence_channel_peek(link.receiver, NULL, 0, &size, MOMENT), PYFENCE_TIMEOUT);
    OK(pyfence_channel_fileno(link.receiver, &watched.fd));
    EQUAL(pthread_create(&thread, NULL, peek_at_the_first, link.receiver), 0);
    EQUAL(poll(&watched, 1, MOMENT / 1000000), 0);
    OK(send_sized(link.sender, 9, 0));
    EQUAL(poll(&watched, 1, PATIENCE / 1000000), 1);
    expect(link.receiver, 9);
    pthread_join(thread, NULL);
    close_link(link);
}

static void wrong_calls_are_refused(void)
{
    link_ends link = open_latest(1), pipe = open_link(PIPE);
    pyfence_channel *other;
    uint64_t size;

    EQUAL(pyfence_latest_create(&other, "other", 0), PYFENCE_INVALID);
    EQUAL(pyfence_latest_create(&other, "other", 65537), PYFENCE_INVALID);
    EQUAL(pyfence_latest_create(NULL, "other", 1), PYFENCE_INVALID);
    EQUAL(pyfence_latest_create(&other, "name", 1), PYFENCE_EXISTS);
    EQUAL(pyfence_latest_attach(NULL, "name", 0), PYFENCE_INVALID);
    EQUAL(pyfence_latest_attach(&other, "other", 0), PYFENCE_NOT_FOUND);
    EQUAL(pyfence_broadcast_attach(&other, "name", 0), PYFENCE_FOREIGN);
    EQUAL(send_sized(link.receiver, 1, 0), PYFENCE_STATE);
    EQUAL(pyfence_channel_peek(link.sender, NULL, 0, &size, 0), PYFENCE_STATE);
    EQUAL(pyfence_channel_peek(pipe.receiver, NULL, 0, &size, 0), PYFENCE_STATE);
    EQUAL(pyfence_channel_peek(NULL, NULL, 0, &size, 0), PYFENCE_INVALID);
    EQUAL(pyfence_channel_peek(link.receiver, NULL, 1, &size, 0), PYFENCE_INVALID);
    EQUAL(pyfence_channel_peek(link.receiver, NULL, 0, NULL, 0), PYFENCE_INVALID);
    EQUAL(pyfence_latest_missed(NULL) + pyfence_latest_missed(pipe.receiver), 0);
    close_link(link);
    close_link(pipe);
}

/* The child ends once the parent has attached. */
static void writer_ends(void (*end)(void), int verdict)
{
    link_ends go = open_link(QUEUE), next;
    pyfence_channel *writer, *reader, *late;
    pid_t child;

    IN_CHILD(child, OK(pyfence_latest_create(&writer, "name", 1)); expect(go.receiver, 0);
             OK(send_sized(writer, LARGE, 0)); end());
    OK(pyfence_latest_attach(&reader, "name", PYFENCE_FOREVER));
    OK(send_sized(go.sender, 0, 0));
    expect(reader, LARGE);
    EQUAL(recv_status(reader, PYFENCE_FOREVER), verdict);
    (end == die ? died : exited)(child);
    EQUAL(pyfence_latest_attach(&late, "name", MOMENT), PYFENCE_NOT_FOUND);
    OK(pyfence_latest_attach(&late, "name", 0));
    next = open_latest(1);
    OK(send_sized(next.sender, 1, 0));
    expect(next.receiver, 1);
    expect(late, LARGE);
    expect_newest(reader, LARGE);
    pyfence_channel_close(late);
    pyfence_channel_close(reader);
    close_link(next);
    close_link(go);
}

static void the_last_value_outlives_the_writer(void)
{
    writer_ends(leave, PYFENCE_SHUTDOWN);
    writer_ends(die, PYFENCE_PEER_DIED);
}

void test_latest(void)
{
    RUN(the_last_value_outlives_the_writer);
    RUN(the_newest_are_kept_and_the_rest_counted);
    RUN(a_view_outlives_its_value);
    RUN(wrong_calls_are_refused);
    RUN(the_first_value_ends_each_wait);
}
