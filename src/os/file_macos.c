#include "system.h"

#include "file.h"

#ifdef __APPLE__

#include <errno.h>
#include <fcntl.h>
#include <sys/mount.h>
#include <unistd.h>

int pyfence_file_commit(int file, uint64_t offset, uint64_t size, bool unused)
{
    static char zeros[1 << 16];

    while (unused && size > 0) {
        size_t step = size < sizeof zeros ? (size_t)size : sizeof zeros;
        ssize_t written = pwrite(file, zeros, step, (off_t)offset);

        if (written < 0 && errno != EINTR)
            return -1;
        if (written > 0)
            offset += (uint64_t)written, size -= (uint64_t)written;
    }
    return 0;
}

int pyfence_file_discard(int file, uint64_t offset, uint64_t size)
{
    fpunchhole_t hole = {0, 0, (off_t)offset, (off_t)size};

    return fcntl(file, F_PUNCHHOLE, &hole);
}

/* Not statvfs(), whose counts have 32 bits here. */
uint64_t pyfence_file_room(int file)
{
    struct statfs system;

    if (fstatfs(file, &system) != 0 || !system.f_blocks)
        return UINT64_MAX;
    return (uint64_t)system.f_bavail * system.f_bsize;
}

bool pyfence_file_in_memory(int file)
{
    (void)file;
    return false;
}

int pyfence_file_create_anonymous(const char *label)
{
    (void)label;
    return errno = ENOSYS, -1;
}

int pyfence_file_find_anonymous(const char *label, uint64_t likely)
{
    (void)label, (void)likely;
    return errno = ENOENT, -1;
}

#endif
