#include "status.h"

const char *pyfence_status_text(int status)
{
    static const char *const texts[] = {
        [PYFENCE_OK] = "success",
        [PYFENCE_TIMEOUT] = "not ready within the timeout",
        [PYFENCE_SHUTDOWN] = "shut down",
        [PYFENCE_TOO_LARGE] = "the message is too large",
        [PYFENCE_TOO_SMALL] = "the buffer is too short",
        [PYFENCE_INVALID] = "an argument is out of range",
        [PYFENCE_MISALIGNED] = "the memory is not 8-byte aligned",
        [PYFENCE_STATE] = "the object's state does not allow this call",
        [PYFENCE_FOREIGN] = "the memory does not hold this kind of object",
        [PYFENCE_WRONG_VERSION] = "the memory holds another version of the layout",
        [PYFENCE_CORRUPT] = "the shared state is corrupt",
        [PYFENCE_SYSTEM] = "the operating system refused a resource",
        [PYFENCE_PEER_DIED] = "the process at the other end died",
        [PYFENCE_EXISTS] = "a running process holds the name",
        [PYFENCE_NOT_FOUND] = "no running process holds the name",
        [PYFENCE_REFUSED] = "all who may attach have done so",
        [PYFENCE_OWNER_DIED] = "a process died while it held the lock",
        [PYFENCE_BROKEN] = "the barrier is broken",
    };

    return (unsigned)status < sizeof texts / sizeof *texts ? texts[status] : "unknown status";
}
