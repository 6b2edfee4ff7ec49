/* segment.h, and the names that segments and channels share. */
#include "support.h"

static void handles_share_zeroed_memory(void)
{
    pyfence_segment *first, *second;
    unsigned char *data;

    OK(pyfence_segment_create(&first, "a/../näme", LARGE));
    OK(pyfence_segment_attach(&second, "a/../näme", 0));
    EQUAL(strcmp(pyfence_segment_name(second), "a/../näme"), 0);
    EQUAL(pyfence_segment_size(second), LARGE);
    data = pyfence_segment_data(first);
    EQUAL((uintptr_t)data % 4096, 0);
    HOLDS(!data[0] && !memcmp(data, data + 1, LARGE - 1));
    fill(data, LARGE);
    pyfence_segment_close(first);
    HOLDS(filled(pyfence_segment_data(second), LARGE));
    pyfence_segment_close(second);
}

static void an_invented_name_can_be_attached_to(void)
{
    pyfence_segment *segment, *other;
    pid_t child;

    OK(pyfence_segment_create(&segment, NULL, 10));
    IN_CHILD(child, OK(pyfence_segment_attach(&other, pyfence_segment_name(segment), 0));
             fill(pyfence_segment_data(other), 10));
    exited(child);
    HOLDS(filled(pyfence_segment_data(segment), 10));
    pyfence_segment_close(segment);
}

static void a_name_lasts_until_its_last_holder_closes(void)
{
    pyfence_segment *first, *second, *third;

    OK(pyfence_segment_create(&first, "name", 1));
    OK(pyfence_segment_attach(&second, "name", 0));
    pyfence_segment_close(first);
    EQUAL(pyfence_segment_create(&third, "name", 1), PYFENCE_EXISTS);
    EQUAL(errno, EEXIST);
    HOLDS(strstr(pyfence_last_error(), "very process"));
    pyfence_segment_close(second);
    EQUAL(pyfence_segment_attach(&third, "name", 0), PYFENCE_NOT_FOUND);
    EQUAL(errno, ENOENT);
}

static void attach_waits_for_the_creator(void)
{
    pyfence_segment *segment;
    int64_t began = now();
    pid_t child;

    EQUAL(pyfence_segment_attach(&segment, "name", MOMENT), PYFENCE_NOT_FOUND);
    HOLDS(now() - began >= MOMENT);
    IN_CHILD(child, OK(pyfence_segment_attach(&segment, "name", PYFENCE_FOREVER)));
    nap();
    OK(pyfence_segment_create(&segment, "name", 1));
    exited(child);
    pyfence_segment_close(segment);
}

static void exit_and_death_free_a_name(void)
{
    pyfence_segment *segment;
    pid_t child;

    IN_CHILD(child, OK(pyfence_segment_create(&segment, "killed", 1)); die());
    died(child);
    IN_CHILD(child, OK(pyfence_segment_create(&segment, "killed", 2));
             OK(pyfence_segment_create(&segment, "exited", 1)));
    exited(child);
}

static void a_name_has_one_kind(void)
{
    pyfence_segment *segment, *other;
    pyfence_channel *queue, *end;

    OK(pyfence_segment_create(&segment, "segment", 1));
    OK(pyfence_queue_create(&queue, "queue", 0, 0));
    EQUAL(strcmp(pyfence_channel_name(queue), "queue"), 0);
    EQUAL(pyfence_segment_attach(&other, "queue", 0), PYFENCE_FOREIGN);
    EQUAL(pyfence_queue_attach(&end, "segment", 0), PYFENCE_FOREIGN);
    EQUAL(pyfence_connection_attach(&end, "queue", 0), PYFENCE_FOREIGN);
    EQUAL(pyfence_broadcast_attach(&end, "queue", 0), PYFENCE_FOREIGN);
    EQUAL(pyfence_queue_create(&end, "queue", 0, 0), PYFENCE_EXISTS);
    EQUAL(pyfence_connection_create(&end, "queue", 0), PYFENCE_EXISTS);
    EQUAL(pyfence_broadcast_create(&end, "segment", 1, 0), PYFENCE_EXISTS);
    EQUAL(pyfence_queue_attach(&end, "none", 0), PYFENCE_NOT_FOUND);
    EQUAL(pyfence_connection_attach(&end, "none", 0), PYFENCE_NOT_FOUND);
    EQUAL(pyfence_broadcast_attach(&end, "none", 0), PYFENCE_NOT_FOUND);
    pyfence_segment_close(segment);
    pyfence_channel_close(queue);
}

static void names_have_1_to_255_bytes(void)
{
    pyfence_segment *segment, *other;
    char name[257] = {0};

    EQUAL(pyfence_segment_create(&segment, name, 1), PYFENCE_INVALID);
    memset(name, '/', 255);
    OK(pyfence_segment_create(&segment, name, 1));
    OK(pyfence_segment_attach(&other, name, 0));
    EQUAL(strcmp(pyfence_segment_name(other), name), 0);
    pyfence_segment_close(segment);
    pyfence_segment_close(other);
    name[255] = '/';
    EQUAL(pyfence_segment_create(&segment, name, 1), PYFENCE_INVALID);
    EQUAL(pyfence_segment_attach(&segment, name, PYFENCE_FOREVER), PYFENCE_INVALID);
}

static void opening_refuses_bad_arguments(void)
{
    const uint64_t too_much = (UINT64_C(1) << 31) + 1;
    pyfence_segment *segment;
    pyfence_channel *end, *other;

    EQUAL(pyfence_segment_create(NULL, "name", 1), PYFENCE_INVALID);
    EQUAL(pyfence_segment_create(&segment, "name", 0), PYFENCE_INVALID);
    EQUAL(pyfence_segment_create(&segment, "name", UINT64_MAX), PYFENCE_SYSTEM);
    HOLDS(*pyfence_last_error());
    EQUAL(pyfence_segment_attach(NULL, "name", 0), PYFENCE_INVALID);
    EQUAL(pyfence_segment_attach(&segment, NULL, 0), PYFENCE_INVALID);
    EQUAL(pyfence_pipe_create(NULL, &end, true, 0), PYFENCE_INVALID);
    EQUAL(pyfence_pipe_create(&end, NULL, true, 0), PYFENCE_INVALID);
    EQUAL(pyfence_pipe_create(&end, &other, true, too_much), PYFENCE_INVALID);
    EQUAL(pyfence_connection_create(NULL, "name", 0), PYFENCE_INVALID);
    EQUAL(pyfence_connection_create(&end, "name", UINT64_MAX), PYFENCE_INVALID);
    EQUAL(pyfence_connection_attach(NULL, "name", 0), PYFENCE_INVALID);
    EQUAL(pyfence_connection_attach(&end, NULL, 0), PYFENCE_INVALID);
    EQUAL(pyfence_broadcast_create(NULL, "name", 1, 0), PYFENCE_INVALID);
    EQUAL(pyfence_broadcast_create(&end, "name", 0, 0), PYFENCE_INVALID);
    EQUAL(pyfence_broadcast_create(&end, "name", UINT64_MAX, 0), PYFENCE_INVALID);
    EQUAL(pyfence_broadcast_create(&end, "name", 1, too_much), PYFENCE_INVALID);
    EQUAL(pyfence_broadcast_attach(NULL, "name", 0), PYFENCE_INVALID);
    EQUAL(pyfence_queue_create(NULL, "name", 0, 0), PYFENCE_INVALID);
    EQUAL(pyfence_queue_create(&end, "name", UINT64_MAX, 0), PYFENCE_INVALID);
    EQUAL(pyfence_queue_create(&end, "name", 0, UINT64_MAX), PYFENCE_INVALID);
    EQUAL(pyfence_queue_attach(NULL, "name", 0), PYFENCE_INVALID);
    pyfence_segment_close(NULL);
    pyfence_channel_close(NULL);
}

static void accessors_take_null(void)
{
    HOLDS(!pyfence_segment_data(NULL) && !pyfence_segment_name(NULL));
    HOLDS(!pyfence_segment_size(NULL) && !pyfence_channel_name(NULL));
    pyfence_channel_interrupt(NULL);
}

void test_segments(void)
{
    RUN(handles_share_zeroed_memory);
    RUN(an_invented_name_can_be_attached_to);
    RUN(a_name_lasts_until_its_last_holder_closes);
    RUN(attach_waits_for_the_creator);
    RUN(exit_and_death_free_a_name);
    RUN(a_name_has_one_kind);
    RUN(names_have_1_to_255_bytes);
    RUN(opening_refuses_bad_arguments);
    RUN(accessors_take_null);
}
