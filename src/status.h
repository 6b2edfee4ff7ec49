/* What the library's functions return, and how they take a timeout. None of them aborts. */
#ifndef PYFENCE_STATUS_H
#define PYFENCE_STATUS_H

#ifdef __cplusplus
extern "C" {
#endif

enum {
    PYFENCE_OK = 0,
    PYFENCE_TIMEOUT = 1,       /* not ready in time; with a timeout of 0, not ready now */
    PYFENCE_SHUTDOWN = 2,      /* no more messages will pass */
    PYFENCE_TOO_LARGE = 3,     /* the message can never fit */
    PYFENCE_TOO_SMALL = 4,     /* the caller's buffer is too short */
    PYFENCE_INVALID = 5,       /* an argument is out of range */
    PYFENCE_MISALIGNED = 6,    /* the memory is not 8-byte aligned */
    PYFENCE_STATE = 7,         /* the object's state does not allow this call */
    PYFENCE_FOREIGN = 8,       /* the memory does not hold this kind of object, or not yet */
    PYFENCE_WRONG_VERSION = 9, /* it holds another version of the layout */
    PYFENCE_CORRUPT = 10,      /* something overwrote the shared state */
    PYFENCE_SYSTEM = 11,       /* the operating system refused a resource */
    PYFENCE_PEER_DIED = 12,    /* the other side of a channel went away without closing it */
    PYFENCE_EXISTS = 13,       /* a running process holds the name */
    PYFENCE_NOT_FOUND = 14,    /* no running process does */
    PYFENCE_REFUSED = 15,      /* all who may attach have done so */
    PYFENCE_OWNER_DIED = 16,   /* a process died while it held the lock */
    PYFENCE_BROKEN = 17        /* the barrier is broken */
};

/* A timeout is an int64_t of nanoseconds: 0 does not wait, and a negative one waits for ever. */
enum { PYFENCE_FOREVER = -1 };

/* A flag for the create functions. Waiters poll with back-off instead of sleeping until woken,
 * so the other side needs no wake-up fence and may be a device that cannot wake anybody. */
enum { PYFENCE_POLL = 1 };

/* A static description of a status. */
const char *pyfence_status_text(int status);

#ifdef __cplusplus
}
#endif

#endif
