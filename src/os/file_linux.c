#include "system.h"

#include "file.h"

#ifdef __linux__

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "posix.h"

int pyfence_file_commit(int file, uint64_t offset, uint64_t size, bool unused)
{
    /* A signal makes the kernel undo the whole call, so each is kept short. */
    enum { STEP = 1 << 20 };

    (void)unused;
    while (size > 0) {
        uint64_t step = size < STEP ? size : STEP;

        if (fallocate(file, 0, (off_t)offset, (off_t)step) == 0)
            offset += step, size -= step;
        else if (errno != EINTR)
            return errno == EOPNOTSUPP ? 0 : -1;
    }
    return 0;
}

int pyfence_file_discard(int file, uint64_t offset, uint64_t size)
{
    return fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)size);
}

uint64_t pyfence_file_room(int file)
{
    struct statvfs system;

    if (fstatvfs(file, &system) != 0 || !system.f_blocks)
        return UINT64_MAX;
    return (uint64_t)system.f_bavail * system.f_frsize;
}

bool pyfence_file_in_memory(int file)
{
    enum { TMPFS = 0x01021994 };
    struct statfs system;

    return fstatfs(file, &system) == 0 && system.f_type == TMPFS;
}

/* Only /proc can open a memfd again. Its mode stays open, so that a process which has changed its
 * user can do so: nobody else can reach it there. */
int pyfence_file_create_anonymous(const char *label)
{
    enum { CLOSE_ON_EXEC = 1 };
    int file;

    if (access("/proc/self/fd", F_OK) != 0)
        return errno = ENOSYS, -1;
    file = pyfence_above_stdio(
        (int)syscall(SYS_memfd_create, label, CLOSE_ON_EXEC)); /* glibc has it from 2.27 on */
    if (file < 0 && errno == EPERM)
        errno = ENOSYS;
    return file;
}

static bool links_to(int folder, const char *path, const char *target)
{
    char found[400];
    ssize_t length = readlinkat(folder, path, found, sizeof found);

    return length == (ssize_t)strlen(target) && memcmp(found, target, (size_t)length) == 0;
}

/* The holder may have closed the descriptor and reused its number, so what was opened is checked.
 */
static int borrow(int folder, const char *number, const char *target)
{
    int file = pyfence_above_stdio(openat(folder, number, PYFENCE_OPEN_FLAGS));
    pyfence_file_status status;
    char path[32];

    if (file < 0)
        return -1;
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    errno = ENOENT;
    if (links_to(AT_FDCWD, path, target) && pyfence_file_stat(file, &status) == 0) {
        if (status.user == geteuid())
            return file;
        errno = EACCES;
    }
    pyfence_file_close(file);
    return -1;
}

static int find_in(uint64_t process, const char *target)
{
    int file = -1, cause = ENOENT;
    struct dirent *entry;
    struct stat status;
    char path[48];
    DIR *folder;

    snprintf(path, sizeof path, "/proc/%" PRIu64 "/fd", process);
    if (!(folder = opendir(path))) {
        if (errno != EMFILE && errno != ENFILE)
            errno = stat(path, &status) == 0 && status.st_uid != geteuid() ? EACCES : ENOENT;
        return -1;
    }
    while (file < 0 && (entry = readdir(folder)))
        if (links_to(dirfd(folder), entry->d_name, target) &&
            (file = borrow(dirfd(folder), entry->d_name, target)) < 0)
            cause = errno;
    closedir(folder);
    errno = cause;
    return file;
}

int pyfence_file_find_anonymous(const char *label, uint64_t likely)
{
    struct dirent *entry;
    char target[400];
    int file, cause;
    DIR *all;

    snprintf(target, sizeof target, "/memfd:%s (deleted)", label);
    file = find_in(likely, target);
    cause = errno;
    if (file < 0 && (all = opendir("/proc"))) {
        while (file < 0 && (entry = readdir(all))) {
            uint64_t process = strtoull(entry->d_name, NULL, 10);

            if (process && process != likely)
                file = find_in(process, target);
        }
        closedir(all);
    }
    errno = cause;
    return file;
}

#endif
