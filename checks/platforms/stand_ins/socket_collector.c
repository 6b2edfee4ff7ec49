/* macOS: unp_gc() shuts down a socket whose only reference is in a queued message. Here that
 * happens whenever the sender closes it before it is received, and receivers are slow. */
#include "preload.h"

#include <linux/sockios.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

static int sent = -1, carrier = -1; /* the latest descriptor to be sent, and what it went through */
static bool queued;

ssize_t sendmsg(int socket, const struct msghdr *message, int flags)
{
    struct cmsghdr *rights = CMSG_FIRSTHDR(message);

    if (rights && rights->cmsg_type == SCM_RIGHTS) {
        memcpy(&sent, CMSG_DATA(rights), sizeof sent);
        carrier = socket;
    }
    return REAL(sendmsg)(socket, message, flags);
}

ssize_t recvmsg(int socket, struct msghdr *message, int flags)
{
    usleep(100000);
    return REAL(recvmsg)(socket, message, flags);
}

int close(int number)
{
    int bytes;

    if (carrier >= 0 && (number == carrier || number == sent))
        queued = ioctl(carrier, SIOCOUTQ, &bytes) == 0 && bytes > 0;
    if (number == sent && queued)
        shutdown(sent, SHUT_RDWR);
    if (number == carrier || number == sent)
        carrier = -1;
    if (number == sent)
        sent = -1;
    return REAL(close)(number);
}
