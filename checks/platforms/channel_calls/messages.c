/* The calls of channel.h that pass messages, within one process. */
#include "support.h"

#include <poll.h>
#include <pthread.h>

static const uint64_t sizes[] = {0, 1, 7, 8, 255, 257, 1000, SMALL, 16384, 16385, 65536, LARGE};

static void every_size_passes_by_copy(int kind)
{
    link_ends link = open_link(kind);

    for (size_t i = 0; i < 5 * COUNT(sizes); i++) {
        uint64_t size = sizes[i % COUNT(sizes)], found = 0;

        OK(send_sized(link.sender, size, 0));
        OK(pyfence_channel_poll(link.receiver, 0));
        if (size) {
            EQUAL(pyfence_channel_recv(link.receiver, NULL, 0, &found, 0), PYFENCE_TOO_SMALL);
            EQUAL(found, size);
        }
        expect(link.receiver, size);
    }
    close_link(link);
}

static void every_size_passes_in_place(int kind)
{
    link_ends link = open_link(kind);
    pyfence_channel_view view;

    for (size_t i = 0; i < 2 * COUNT(sizes); i++) {
        uint64_t reserved = sizes[i / 2], size = i % 2 ? reserved / 100 : reserved;

        OK(pyfence_channel_reserve(link.sender, &view, reserved, 0));
        EQUAL(view.size, reserved);
        fill(view.data, size);
        EQUAL(pyfence_channel_commit(&view, reserved + 1, 0), PYFENCE_INVALID);
        OK(pyfence_channel_commit(&view, size, 0));
        EQUAL(pyfence_channel_commit(&view, 0, 0), PYFENCE_INVALID);
        OK(pyfence_channel_borrow(link.receiver, &view, 0));
        HOLDS(view.size == size && filled(view.data, size));
        EQUAL(pyfence_channel_commit(&view, size, 0), PYFENCE_INVALID);
        pyfence_channel_release(&view);
        pyfence_channel_release(&view);
    }
    close_link(link);
}

static void a_released_reservation_sends_nothing_and_keeps_no_room(int kind)
{
    link_ends link = open_link(kind);
    pyfence_channel_view view;

    for (size_t i = 0; i < COUNT(sizes); i++) {
        OK(pyfence_channel_reserve(link.sender, &view, sizes[i], 0));
        pyfence_channel_release(&view);
    }
    EQUAL(pyfence_channel_poll(link.receiver, 0), PYFENCE_TIMEOUT);
    HOLDS(fill_up(link.sender) > SMALL / 200);
    close_link(link);
}

static void a_view_blocks_nothing_and_outlives_close(int kind)
{
    for (uint64_t size = 10; size <= LARGE; size += LARGE - 10) {
        link_ends link = open_link(kind);
        pyfence_channel_view kept, unsent;

        OK(send_sized(link.sender, size, 0));
        OK(pyfence_channel_borrow(link.receiver, &kept, 0));
        for (uint64_t i = 1; i < 10; i++) {
            OK(send_sized(link.sender, size + i, 0));
            expect(link.receiver, size + i);
        }
        OK(pyfence_channel_reserve(link.sender, &unsent, size, 0));
        close_link(link);
        close_link(open_link(kind)); /* the name is free */
        fill(unsent.data, size);
        EQUAL(pyfence_channel_commit(&unsent, size, 0), PYFENCE_STATE);
        HOLDS(filled(kept.data, size));
        pyfence_channel_release(&kept);
        pyfence_channel_release(&unsent);
    }
}

static void waits_last_until_their_timeout(int kind)
{
    link_ends link = open_link(kind);
    pyfence_channel_view view;
    int64_t began = now();
    int count;

    EQUAL(recv_status(link.receiver, MOMENT), PYFENCE_TIMEOUT);
    EQUAL(pyfence_channel_poll(link.receiver, MOMENT), PYFENCE_TIMEOUT);
    EQUAL(pyfence_channel_borrow(link.receiver, &view, MOMENT), PYFENCE_TIMEOUT);
    pyfence_channel_release(&view);
    count = fill_up(link.sender);
    EQUAL(send_sized(link.sender, 100, MOMENT), PYFENCE_TIMEOUT);
    EQUAL(pyfence_channel_reserve(link.sender, &view, 100, MOMENT), PYFENCE_TIMEOUT);
    pyfence_channel_release(&view);
    HOLDS(now() - began >= 5 * MOMENT);
    while (count--)
        expect(link.receiver, 100);
    EQUAL(recv_status(link.receiver, 0), PYFENCE_TIMEOUT);
    close_link(link);
}

static void bad_arguments_lose_nothing(int kind)
{
    const uint64_t too_large = (UINT64_C(1) << 39) + 1;
    link_ends link = open_link(kind);
    pyfence_channel_view view;
    char buffer[8];
    uint64_t size;
    int descriptor;

    OK(send_sized(link.sender, 9, 0));
    EQUAL(pyfence_channel_send(NULL, "", 0, 0), PYFENCE_INVALID);
    EQUAL(pyfence_channel_send(link.sender, NULL, 1, 0), PYFENCE_INVALID);
    EQUAL(pyfence_channel_send(link.sender, "", too_large, 0), PYFENCE_TOO_LARGE);
    EQUAL(pyfence_channel_recv(NULL, buffer, 8, &size, 0), PYFENCE_INVALID);
    EQUAL(pyfence_channel_recv(link.receiver, NULL, 9, &size, 0), PYFENCE_INVALID);
    EQUAL(pyfence_channel_recv(link.receiver, buffer, 8, NULL, 0), PYFENCE_INVALID);
    EQUAL(pyfence_channel_recv(link.receiver, buffer, 8, &size, 0), PYFENCE_TOO_SMALL);
    EQUAL(pyfence_channel_poll(NULL, 0), PYFENCE_INVALID);
    EQUAL(pyfence_channel_reserve(NULL, &view, 1, 0), PYFENCE_INVALID);
    EQUAL(pyfence_channel_reserve(link.sender, NULL, 1, 0), PYFENCE_INVALID);
    EQUAL(pyfence_channel_reserve(link.sender, &view, UINT64_MAX, 0), PYFENCE_TOO_LARGE);
    EQUAL(pyfence_channel_commit(NULL, 0, 0), PYFENCE_INVALID);
    EQUAL(pyfence_channel_borrow(link.receiver, NULL, 0), PYFENCE_INVALID);
    EQUAL(pyfence_channel_borrow(NULL, &view, 0), PYFENCE_INVALID);
    EQUAL(pyfence_channel_fileno(NULL, &descriptor), PYFENCE_INVALID);
    EQUAL(pyfence_channel_fileno(link.receiver, NULL), PYFENCE_INVALID);
    pyfence_channel_release(NULL);
    if (kind == PIPE || kind == BROADCAST) {
        EQUAL(send_sized(link.receiver, 1, 0), PYFENCE_STATE);
        EQUAL(pyfence_channel_reserve(link.receiver, &view, 1, 0), PYFENCE_STATE);
        EQUAL(recv_status(link.sender, 0), PYFENCE_STATE);
        EQUAL(pyfence_channel_poll(link.sender, 0), PYFENCE_STATE);
        EQUAL(pyfence_channel_borrow(link.sender, &view, 0), PYFENCE_STATE);
    }
    expect(link.receiver, 9);
    close_link(link);
}

static bool readable(int descriptor, int64_t timeout_ns)
{
    return poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, (int)(timeout_ns / 1000000)) == 1;
}

static void the_descriptor_is_readable_while_recv_would_not_wait(int kind)
{
    link_ends link = open_link(kind);
    int descriptor;

    OK(pyfence_channel_fileno(link.receiver, &descriptor));
    for (int i = 0; i < 3; i++) {
        HOLDS(!readable(descriptor, MOMENT));
        OK(send_sized(link.sender, 1, 0));
        OK(send_sized(link.sender, 2, 0));
        HOLDS(readable(descriptor, PATIENCE));
        expect(link.receiver, 1);
        HOLDS(readable(descriptor, 0));
        expect(link.receiver, 2);
    }
    pyfence_channel_close(link.sender);
    HOLDS(kind == QUEUE || readable(descriptor, PATIENCE));
    pyfence_channel_close(link.receiver);
}

static void *receive_until_interrupted(void *channel)
{
    EQUAL(recv_status(channel, PYFENCE_FOREVER), PYFENCE_STATE);
    return NULL;
}

static void *send_until_interrupted(void *channel)
{
    EQUAL(send_sized(channel, 100, PYFENCE_FOREVER), PYFENCE_STATE);
    return NULL;
}

static void interrupt(pyfence_channel *channel, void *(*call)(void *))
{
    pthread_t threads[3];

    for (size_t i = 0; i < COUNT(threads); i++)
        EQUAL(pthread_create(&threads[i], NULL, call, channel), 0);
    nap();
    pyfence_channel_interrupt(channel);
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    call(channel);
}

static void interrupt_ends_calls_now_and_later(int kind)
{
    link_ends link = open_link(kind);

    interrupt(link.receiver, receive_until_interrupted);
    fill_up(link.sender);
    interrupt(link.sender, send_until_interrupted);
    close_link(link);
}

enum { THREADS = 3, EACH = 1000 };

static uint64_t size_number(int number)
{
    return number % 50 ? (uint64_t)number % 300 : (uint64_t)number * 70;
}

static void *send_all(void *channel)
{
    for (int i = 0; i < EACH; i++)
        OK(send_sized(channel, size_number(i), PYFENCE_FOREVER));
    return NULL;
}

static void *add_sizes_up(void *channel)
{
    pyfence_channel_view view;
    uintptr_t total = 0;

    for (int i = 0; i < EACH; i++) {
        OK(pyfence_channel_borrow(channel, &view, PYFENCE_FOREVER));
        HOLDS(filled(view.data, view.size));
        total += (uintptr_t)view.size;
        pyfence_channel_release(&view);
    }
    return (void *)total;
}

static void threads_share_both_handles(int kind)
{
    link_ends link = open_link(kind);
    pthread_t threads[2 * THREADS];
    uint64_t missing = 0;

    for (int i = 0; i < THREADS; i++) {
        EQUAL(pthread_create(&threads[i], NULL, send_all, link.sender), 0);
        EQUAL(pthread_create(&threads[THREADS + i], NULL, add_sizes_up, link.receiver), 0);
    }
    for (int i = 0; i < EACH; i++)
        missing += THREADS * size_number(i);
    for (int i = 0; i < 2 * THREADS; i++) {
        void *total;

        pthread_join(threads[i], &total);
        missing -= (uintptr_t)total;
    }
    EQUAL(missing, 0);
    close_link(link);
}

static void a_duplex_pipe_has_two_directions(void)
{
    link_ends link;

    OK(pyfence_pipe_create(&link.sender, &link.receiver, true, 0));
    OK(send_sized(link.sender, 1, 0));
    OK(send_sized(link.receiver, 2, 0));
    expect(link.sender, 2);
    expect(link.receiver, 1);
    close_link(link);
}

static void maxsize_counts_messages(void)
{
    pyfence_channel *queue;

    OK(pyfence_queue_create(&queue, NULL, 3, 0));
    EQUAL(fill_up(queue), 3);
    expect(queue, 100);
    EQUAL(fill_up(queue), 1);
    pyfence_channel_close(queue);
}

static void each_reader_gets_every_message(void)
{
    pyfence_channel *writer, *reader;

    OK(pyfence_broadcast_create(&writer, "name", 2, 0));
    OK(send_sized(writer, 1, 0));
    OK(send_sized(writer, LARGE, 0));
    for (int i = 0; i < 2; i++) {
        OK(pyfence_broadcast_attach(&reader, "name", 0));
        expect(reader, 1);
        expect(reader, LARGE);
        pyfence_channel_close(reader);
    }
    pyfence_channel_close(writer);
}

void test_messages(void)
{
    RUN_ON_EACH_KIND(every_size_passes_by_copy);
    RUN_ON_EACH_KIND(every_size_passes_in_place);
    RUN_ON_EACH_KIND(a_released_reservation_sends_nothing_and_keeps_no_room);
    RUN_ON_EACH_KIND(a_view_blocks_nothing_and_outlives_close);
    RUN_ON_EACH_KIND(waits_last_until_their_timeout);
    RUN_ON_EACH_KIND(bad_arguments_lose_nothing);
    RUN_ON_EACH_KIND(the_descriptor_is_readable_while_recv_would_not_wait);
    RUN_ON_EACH_KIND(interrupt_ends_calls_now_and_later);
    RUN_ON_EACH_KIND(threads_share_both_handles);
    RUN(a_duplex_pipe_has_two_directions);
    RUN(maxsize_counts_messages);
    RUN(each_reader_gets_every_message);
}
