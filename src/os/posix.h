/* What the POSIX files here share. */
#ifndef PYFENCE_OS_POSIX_H
#define PYFENCE_OS_POSIX_H

#include <fcntl.h>
#include <sys/stat.h>

#include "file.h"

#define PYFENCE_OPEN_FLAGS (O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)

/* A process that has closed its standard streams would get their numbers, and then print into the
 * shared memory. */
static inline int pyfence_above_stdio(int file)
{
    int moved;

    if (file < 0 || file > 2)
        return file;
    moved = fcntl(file, F_DUPFD_CLOEXEC, 3);
    pyfence_file_close(file);
    return moved;
}

static inline int pyfence_status_from(const struct stat *found, pyfence_file_status *status)
{
    status->device = (uint64_t)found->st_dev;
    status->inode = (uint64_t)found->st_ino;
    status->size = (uint64_t)found->st_size;
    status->user = (uint64_t)found->st_uid;
    status->is_folder = S_ISDIR(found->st_mode);
    status->is_private = !(found->st_mode & 077);
    return 0;
}

#endif
