/* What the tests of segment.h, channel.h and lock.h share. They use the public headers alone. */
#ifndef SUPPORT_H
#define SUPPORT_H

#define _POSIX_C_SOURCE 200809L

#include <errno.h>
#include <string.h>
#include <sys/types.h>

#include "channel.h"

#define MOMENT INT64_C(20000000)
#define PATIENCE INT64_C(60000000000) /* only a hang takes this long */
#define COUNT(array) (sizeof(array) / sizeof *(array))

#define EQUAL(found, wanted) equal((int64_t)(found), (int64_t)(wanted), #found, __FILE__, __LINE__)
#define HOLDS(condition) EQUAL(!!(condition), 1)
#define OK(call) EQUAL(call, PYFENCE_OK)

/* Runs the statements in a child, and gives `pid` its number. The child ends by exit(). */
#define IN_CHILD(pid, ...)         \
    do {                           \
        if (!((pid) = branch())) { \
            __VA_ARGS__;           \
            leave();               \
        }                          \
    } while (0)

#define RUN(test) (begin(#test), test(), finish())
#define RUN_ON_EACH_KIND(test)         \
    for (int on = 0; on < KINDS; on++) \
    (begin_on(#test, on), test(on), finish())

enum { PIPE, CONNECTION, BROADCAST, QUEUE, KINDS };
enum { SMALL = 4096, LARGE = 300000 }; /* the capacity of a link, and a message far beyond it */

typedef struct {
    pyfence_channel *sender, *receiver;
} link_ends;

void equal(int64_t found, int64_t wanted, const char *what, const char *file, int line);

/* A test must leave no name and no descriptor behind. */
void begin(const char *test);
void begin_on(const char *test, int kind);
void finish(void);

link_ends open_link(int kind);
void close_link(link_ends link);

/* Messages whose bytes follow from their size. */
void fill(void *data, uint64_t size);
bool filled(const void *data, uint64_t size);
int send_sized(pyfence_channel *channel, uint64_t size, int64_t timeout_ns);
void expect(pyfence_channel *channel, uint64_t size);
int recv_status(pyfence_channel *channel, int64_t timeout_ns);

/* Sends messages of 100 bytes until there is no room, and returns their number. */
int fill_up(pyfence_channel *channel);

int64_t now(void);
void nap(void);
pid_t branch(void);
void leave(void);
void die(void);
void exited(pid_t child);
void died(pid_t child);

void test_segments(void);
void test_messages(void);
void test_lifetimes(void);
void test_latest(void);
void test_locks(void);

#endif
