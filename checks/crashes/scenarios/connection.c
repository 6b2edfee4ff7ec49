/* A connection by name, whose victim is the only holder of its end. */
#include <dirent.h>
#include <poll.h>

#include "channel/channel_calls.h"
#include "traffic.h"

#define NAME "connection"

enum { RING = 4096 };

static pyfence_channel *end;
static struct {
    bool opened, closing, closed;
} *victim_has;

static void require_no_files(void)
{
    char path[PYFENCE_LONGEST_PATH];
    pyfence_channel *last;
    struct dirent *entry;
    DIR *folder;

    pass(LONG_IDLE);
    OK(pyfence_connection_create(&last, NAME, RING));
    pyfence_channel_close(last);
    OK(pyfence_names_folder(path));
    for (folder = opendir(path); (entry = readdir(folder));)
        if (entry->d_name[0] != '.')
            fail("%s is left behind", entry->d_name);
}

static void say_goodbye(void)
{
    victim_has->opened = true;
    REQUIRE(put(end, SHORT, SECOND) == PYFENCE_OK);
    victim_has->closing = true;
    pyfence_channel_close(end);
    victim_has->closed = true;
}

/* All that was sent comes first, and then the truth about the victim's end. */
static void hear_the_end(int victim)
{
    struct pollfd wanted = {-1, POLLIN, 0};
    int status = drain(end, NOTICE);

    if (victim_is_stopped()) {
        REQUIRE(status == PYFENCE_TIMEOUT || (status == PYFENCE_SHUTDOWN && victim_has->closing));
        resume_victim();
        require_end(victim, NOTICE);
        status = drain(end, NOTICE);
    }
    if (victim_has->closed)
        EXPECT(status, PYFENCE_SHUTDOWN);
    else if (status != PYFENCE_SHUTDOWN || !victim_has->closing)
        EXPECT(status, PYFENCE_PEER_DIED);
    require_none_lost(end);
    EXPECT(put(end, SHORT, 0), status);
    OK(pyfence_channel_fileno(end, &wanted.fd));
    EXPECT(poll(&wanted, 1, 0), 1);
    pyfence_channel_close(end);
    require_no_files();
}

static void client(void)
{
    pass(MS);
    become_victim();
    OK(pyfence_connection_attach(&end, NAME, 0));
    say_goodbye();
}

static void next_client(void)
{
    pass(3 * MS);
    if (victim_was_killed() && pyfence_connection_attach(&end, NAME, 0) == PYFENCE_OK) {
        REQUIRE(!victim_has->opened);
        say_goodbye();
    }
}

/* If the victim is killed before it has the end, another can still attach. */
SCENARIO(connection_attach_send_and_close)
{
    int victim;

    victim_has = notebook(sizeof *victim_has);
    victim = start(client);
    start(next_client);
    OK(pyfence_connection_create(&end, NAME, RING));
    pass(5 * MS);
    hear_the_end(victim);
}

static void server(void)
{
    OK(pyfence_connection_create(&end, NAME, RING));
    pass(MS);
    become_victim();
    say_goodbye();
}

SCENARIO(connection_creator_sends_and_closes)
{
    int victim;

    victim_has = notebook(sizeof *victim_has);
    victim = start(server);
    OK(pyfence_connection_attach(&end, NAME, 0));
    hear_the_end(victim);
}

/* Names. */

static void server_that_dies(void)
{
    OK(pyfence_connection_create(&end, NAME, RING));
    pass(MS);
    die();
}

static void successor(void)
{
    int status;

    pass(2 * MS);
    become_victim();
    if ((status = pyfence_connection_create(&end, NAME, RING)) != PYFENCE_EXISTS) {
        OK(status);
        victim_has->opened = true;
        OK(put(end, SHORT, 0));
    }
}

/* Whoever is told that it has created the name is the one that attach finds. */
static void race_for_the_name(int victim)
{
    pyfence_channel *ours, *attached;
    int64_t began = now();
    int status = pyfence_connection_create(&ours, NAME, RING);

    REQUIRE(now() - began < LONG_IDLE);
    if (victim_was_killed() || status != PYFENCE_EXISTS)
        OK(status);
    resume_victim();
    require_end(victim, LONG_IDLE);
    if (!victim_was_killed())
        EXPECT((status == PYFENCE_OK) + victim_has->opened, 1);
    if (status == PYFENCE_OK)
        OK(put(ours, SHORT + 1, 0));
    OK(pyfence_connection_attach(&attached, NAME, 0));
    OK(get(attached, 0));
    EXPECT(get(attached, 0), PYFENCE_TIMEOUT);
}

SCENARIO(connection_create)
{
    int victim;

    victim_has = notebook(sizeof *victim_has);
    victim = start(successor);
    pass(3 * MS);
    race_for_the_name(victim);
}

SCENARIO(connection_take_the_name_over)
{
    int victim;

    victim_has = notebook(sizeof *victim_has);
    start(server_that_dies);
    victim = start(successor);
    OK(pyfence_connection_attach(&end, NAME, 0));
    pass(3 * MS);
    race_for_the_name(victim);
    EXPECT(get(end, 0), PYFENCE_PEER_DIED);
}
