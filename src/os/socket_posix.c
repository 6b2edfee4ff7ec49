#include "system.h"

#include "socket.h"

#if PYFENCE_HAS_SEGMENTS

#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "posix.h"

enum { MOST_TAKEN = 64 };

#ifdef __APPLE__
#define NO_SIGNAL 0

static int make_pair(int sockets[2])
{
    const int on = 1;

    if (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) != 0)
        return -1;
    for (int i = 0; i < 2; i++) {
        fcntl(sockets[i], F_SETFD, FD_CLOEXEC);
        setsockopt(sockets[i], SOL_SOCKET, SO_NOSIGPIPE, &on, sizeof on);
    }
    return 0;
}
#else
#define NO_SIGNAL MSG_NOSIGNAL

static int make_pair(int sockets[2])
{
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets);
}
#endif

int pyfence_socket_pair(int sockets[2])
{
    if (make_pair(sockets) != 0)
        return -1;
    sockets[0] = pyfence_above_stdio(sockets[0]);
    sockets[1] = pyfence_above_stdio(sockets[1]);
    if (sockets[0] >= 0 && sockets[1] >= 0)
        return 0;
    pyfence_file_close(sockets[0]);
    pyfence_file_close(sockets[1]);
    return -1;
}

/* The ringer is a reader too, so its open cannot fail for want of one, nor its write raise SIGPIPE.
 */
int pyfence_socket_open_fifo(const char *path, bool to_ring)
{
    if (mkfifo(path, 0600) != 0 && errno != EEXIST)
        return -1;
    return pyfence_above_stdio(
        open(path, (to_ring ? O_RDWR : O_RDONLY) | O_NONBLOCK | O_CLOEXEC | O_NOFOLLOW));
}

void pyfence_socket_ring(int socket)
{
    if (send(socket, "", 1, MSG_DONTWAIT | NO_SIGNAL) < 0 && errno == ENOTSOCK)
        (void)!write(socket, "", 1);
}

unsigned pyfence_socket_pending(int socket)
{
    int count;

    if (ioctl(socket, FIONREAD, &count) != 0 || count < 0)
        return 0;
    return count < MOST_TAKEN ? (unsigned)count : MOST_TAKEN;
}

void pyfence_socket_take(int socket, unsigned count)
{
    char bytes[MOST_TAKEN];

    if (recv(socket, bytes, count, MSG_DONTWAIT) < 0 && errno == ENOTSOCK)
        (void)!read(socket, bytes, count);
}

bool pyfence_socket_hung_up(int socket)
{
    struct pollfd wanted = {socket, POLLIN, 0};

    return poll(&wanted, 1, 0) > 0 && wanted.revents & (POLLHUP | POLLERR);
}

#endif
