/* macOS, and sandboxes that filter the call. */
#include "preload.h"

#include <sys/mman.h>

int memfd_create(const char *name, unsigned flags)
{
    return REFUSE(ENOSYS);
}
