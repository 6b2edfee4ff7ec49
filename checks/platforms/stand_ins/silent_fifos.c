/* macOS: poll() does not report that a FIFO has lost its last writer. This imitates it for the
 * calls that do not wait. */
#include "preload.h"

#include <linux/magic.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/vfs.h>

/* Linux gives a pipe the mode of a FIFO too. */
static int is_named_fifo(int file)
{
    struct statfs system;
    struct stat status;

    return fstat(file, &status) == 0 && S_ISFIFO(status.st_mode) && fstatfs(file, &system) == 0 &&
           system.f_type != PIPEFS_MAGIC;
}

int poll(struct pollfd *watched, nfds_t count, int timeout)
{
    int ready = REAL(poll)(watched, count, timeout);

    for (nfds_t i = 0; ready > 0 && timeout == 0 && i < count; i++)
        if (watched[i].revents & POLLHUP && is_named_fifo(watched[i].fd) &&
            !(watched[i].revents &= ~POLLHUP))
            ready--;
    return ready;
}
