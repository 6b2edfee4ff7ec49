#include "support.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static int descriptors_before;

void equal(int64_t found, int64_t wanted, const char *what, const char *file, int line)
{
    if (found == wanted)
        return;
    fprintf(stderr, "%s:%d: %s is %lld, not %lld\nlast error: %s\n", file, line, what,
            (long long)found, (long long)wanted, pyfence_last_error());
    _exit(1);
}

static int descriptors(void)
{
    int count = 0;

    for (int number = 0; number < 256; number++)
        count += fcntl(number, F_GETFD) >= 0;
    return count;
}

/* Removing a folder succeeds only if it is empty. */
static bool no_names(void)
{
    char path[4096];

    snprintf(path, sizeof path, "%s/pyfence-%ld", getenv("PYFENCE_DIR"), (long)geteuid());
    return rmdir(path) == 0 || errno == ENOENT;
}

void begin(const char *test)
{
    printf("%s ", test);
    fflush(stdout);
    alarm(2 * PATIENCE / 1000000000);
    descriptors_before = descriptors();
}

void begin_on(const char *test, int kind)
{
    printf("%s: ", (const char *[]){"pipe", "connection", "broadcast", "queue"}[kind]);
    begin(test);
}

void finish(void)
{
    EQUAL(descriptors(), descriptors_before);
    HOLDS(no_names());
    puts("ok");
}

link_ends open_link(int kind)
{
    link_ends link;

    if (kind == PIPE) {
        OK(pyfence_pipe_create(&link.receiver, &link.sender, false, SMALL));
    } else if (kind == CONNECTION) {
        OK(pyfence_connection_create(&link.sender, "link", SMALL));
        OK(pyfence_connection_attach(&link.receiver, "link", 0));
    } else if (kind == BROADCAST) {
        OK(pyfence_broadcast_create(&link.sender, "link", 1, SMALL));
        OK(pyfence_broadcast_attach(&link.receiver, "link", 0));
    } else {
        OK(pyfence_queue_create(&link.sender, "link", 0, SMALL));
        OK(pyfence_queue_attach(&link.receiver, "link", 0));
    }
    return link;
}

void close_link(link_ends link)
{
    pyfence_channel_close(link.sender);
    pyfence_channel_close(link.receiver);
}

static unsigned char byte_at(uint64_t index, uint64_t size)
{
    return (unsigned char)(index + (index >> 8) * 7 + size);
}

void fill(void *data, uint64_t size)
{
    for (uint64_t i = 0; i < size; i++)
        ((unsigned char *)data)[i] = byte_at(i, size);
}

bool filled(const void *data, uint64_t size)
{
    for (uint64_t i = 0; i < size; i++)
        if (((const unsigned char *)data)[i] != byte_at(i, size))
            return false;
    return true;
}

/* These buffers have no byte to spare, so that a sanitizer sees any overrun. */
int send_sized(pyfence_channel *channel, uint64_t size, int64_t timeout_ns)
{
    void *data = size ? malloc((size_t)size) : NULL;
    int status;

    fill(data, size);
    status = pyfence_channel_send(channel, data, size, timeout_ns);
    free(data);
    return status;
}

void expect(pyfence_channel *channel, uint64_t size)
{
    void *data = size ? malloc((size_t)size) : NULL;
    uint64_t found;

    OK(pyfence_channel_recv(channel, data, size, &found, PATIENCE));
    EQUAL(found, size);
    HOLDS(filled(data, size));
    free(data);
}

int recv_status(pyfence_channel *channel, int64_t timeout_ns)
{
    uint64_t size;

    return pyfence_channel_recv(channel, NULL, 0, &size, timeout_ns);
}

int fill_up(pyfence_channel *channel)
{
    int count = 0, status;

    while ((status = send_sized(channel, 100, 0)) == PYFENCE_OK)
        HOLDS(++count <= SMALL / 100 + 1);
    EQUAL(status, PYFENCE_TIMEOUT);
    return count;
}

int64_t now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

void nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = MOMENT}, NULL);
}

pid_t branch(void)
{
    pid_t child = fork();

    HOLDS(child >= 0);
    if (!child)
        alarm(PATIENCE / 1000000000);
    return child;
}

void leave(void)
{
    exit(0);
}

void die(void)
{
    raise(SIGKILL);
}

static int status_of(pid_t child)
{
    int status;

    EQUAL(waitpid(child, &status, 0), child);
    return status;
}

void exited(pid_t child)
{
    EQUAL(status_of(child), 0);
}

void died(pid_t child)
{
    int status = status_of(child);

    HOLDS(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

int main(void)
{
    HOLDS(getenv("PYFENCE_DIR"));
    test_segments();
    test_lifetimes();
    test_latest();
    test_messages();
    test_locks();
    puts("passed");
    return 0;
}
