#include "system.h"

#include "file.h"

#if PYFENCE_HAS_SEGMENTS

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "posix.h"

#if defined(__APPLE__) && !defined(F_OFD_SETLK) /* the kernel has had them longer than the SDK */
#define F_OFD_SETLK 90
#define F_OFD_GETLK 92
#endif

int pyfence_file_open(const char *path)
{
    return pyfence_above_stdio(open(path, PYFENCE_OPEN_FLAGS | O_NOFOLLOW));
}

int pyfence_file_follow(const char *path)
{
    return pyfence_above_stdio(open(path, PYFENCE_OPEN_FLAGS));
}

int pyfence_file_create(const char *path)
{
    int file = pyfence_above_stdio(open(path, PYFENCE_OPEN_FLAGS | O_CREAT | O_EXCL, 0600));

    if (file >= 0)
        fchmod(file, 0600); /* whatever the umask */
    return file;
}

int pyfence_file_reopen(int file, const char *path)
{
    pyfence_file_status ours, found;
    char link[32];
    int other;

    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    other = pyfence_file_follow(link);
    if (other >= 0 || errno != ENOENT || !path || (other = pyfence_file_open(path)) < 0)
        return other;
    if (pyfence_file_stat(file, &ours) == 0 && pyfence_file_stat(other, &found) == 0 &&
        pyfence_file_same(&ours, &found))
        return other;
    close(other);
    return errno = ENOENT, -1;
}

int pyfence_file_adopt(int file)
{
    if (file >= 0)
        fcntl(file, F_SETFD, FD_CLOEXEC);
    return pyfence_above_stdio(file);
}

void pyfence_file_close(int file)
{
    int cause = errno;

    if (file >= 0)
        close(file);
    errno = cause;
}

int pyfence_file_stat(int file, pyfence_file_status *status)
{
    struct stat found;

    return fstat(file, &found) == 0 ? pyfence_status_from(&found, status) : -1;
}

int pyfence_file_read(int file, uint64_t offset, void *data, uint64_t size)
{
    ssize_t count = pread(file, data, (size_t)size, (off_t)offset);

    if (count >= 0 && (uint64_t)count < size)
        errno = ERANGE;
    return (uint64_t)count == size ? 0 : -1;
}

static struct flock range(uint64_t byte, uint64_t count, int type)
{
    struct flock lock = {0};

    lock.l_type = (short)type;
    lock.l_whence = SEEK_SET;
    lock.l_start = (off_t)byte;
    lock.l_len = (off_t)count;
    return lock;
}

int pyfence_file_lock(int file, uint64_t byte, int mode)
{
    int type = mode == PYFENCE_EXCLUSIVE ? F_WRLCK : mode == PYFENCE_SHARED ? F_RDLCK : F_UNLCK;
    struct flock lock = range(byte, 1, type);

    if (fcntl(file, F_OFD_SETLK, &lock) == 0)
        return 0;
    if (errno == EACCES)
        errno = EAGAIN;
    return -1;
}

bool pyfence_file_locked(int file, uint64_t byte, uint64_t count)
{
    struct flock lock = range(byte, count, F_WRLCK);

    return fcntl(file, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

int pyfence_file_check_size(uint64_t size)
{
    struct rlimit limit;

    if (size > INT64_MAX || (getrlimit(RLIMIT_FSIZE, &limit) == 0 &&
                             limit.rlim_cur != RLIM_INFINITY && size > limit.rlim_cur))
        return errno = EFBIG, -1;
    return 0;
}

int pyfence_file_resize(int file, uint64_t size)
{
    return pyfence_file_check_size(size) == 0 ? ftruncate(file, (off_t)size) : -1;
}

/* Unlike ftruncate, a write cannot undo another process's extension. */
int pyfence_file_extend(int file, uint64_t size)
{
    return pyfence_file_check_size(size) == 0 && pwrite(file, "", 1, (off_t)size - 1) == 1 ? 0 : -1;
}

void *pyfence_file_map(int file, uint64_t offset, uint64_t size)
{
    pyfence_file_status status;
    void *memory;

    if (pyfence_file_stat(file, &status) != 0)
        return NULL;
    if (offset > status.size || size > status.size - offset) /* touching that raises SIGBUS */
        return errno = ERANGE, NULL;
    if (size != (size_t)size)
        return errno = ENOMEM, NULL;
    memory = mmap(NULL, (size_t)size, PROT_READ | PROT_WRITE, MAP_SHARED, file, (off_t)offset);
    return memory == MAP_FAILED ? NULL : memory;
}

void pyfence_file_unmap(void *memory, uint64_t size)
{
    munmap(memory, (size_t)size);
}

#endif
