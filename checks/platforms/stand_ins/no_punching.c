/* gVisor: fallocate() has only mode 0, and there is no MADV_REMOVE. */
#include "preload.h"

#include <fcntl.h>
#include <sys/mman.h>

int fallocate64(int file, int mode, off64_t offset, off64_t size)
{
    return mode ? REFUSE(EOPNOTSUPP) : REAL(fallocate64)(file, mode, offset, size);
}

int fallocate(int, int, off_t, off_t) __attribute__((alias("fallocate64")));

int madvise(void *memory, size_t size, int advice)
{
    return advice == MADV_REMOVE ? REFUSE(ENOSYS) : REAL(madvise)(memory, size, advice);
}
