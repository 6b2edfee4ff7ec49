/* APFS: memory cannot be reserved for a range, and growing a file by under 16 MiB leaves no hole.
 */
#include "preload.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

int fallocate64(int file, int mode, off64_t offset, off64_t size)
{
    return mode ? REAL(fallocate64)(file, mode, offset, size) : REFUSE(EOPNOTSUPP);
}

static void fill_up_to(int file, off64_t end)
{
    struct stat status;

    if (fstat(file, &status) == 0 && end > status.st_size && end - status.st_size < 16 << 20)
        REAL(fallocate64)(file, FALLOC_FL_KEEP_SIZE, status.st_size, end - status.st_size);
}

ssize_t pwrite64(int file, const void *data, size_t size, off64_t offset)
{
    fill_up_to(file, offset);
    return REAL(pwrite64)(file, data, size, offset);
}

int fallocate(int, int, off_t, off_t) __attribute__((alias("fallocate64")));
ssize_t pwrite(int, const void *, size_t, off_t) __attribute__((alias("pwrite64")));
