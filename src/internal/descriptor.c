#ifndef _GNU_SOURCE
#define _GNU_SOURCE 1
#endif
#ifndef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64
#endif
#include "descriptor.h"

#include <errno.h>
#include <stddef.h>

#include "os.h"

#if defined(__linux__) || defined(__APPLE__)

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#if defined(__APPLE__) && \
    !defined(F_OFD_SETLK) /* the kernel has had them for longer than the SDK */
#define F_OFD_SETLK 90
#define F_OFD_GETLK 92
#endif
#ifndef MSG_NOSIGNAL
#define MSG_NOSIGNAL 0
#endif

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

    return fcntl(file, F_OFD_SETLK, &lock);
}

bool pyfence_file_locked(int file, uint64_t byte, uint64_t count)
{
    struct flock lock = range(byte, count, F_WRLCK);

    return fcntl(file, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

/* Unlike ftruncate, a write cannot undo another process's extension. */
int pyfence_file_extend(int file, uint64_t size)
{
    return pwrite(file, "", 1, (off_t)size - 1) == 1 ? 0 : -1;
}

int pyfence_file_commit(int file, uint64_t offset, uint64_t size)
{
#ifdef __linux__
    /* A signal makes the kernel undo the whole call, so each is kept short. */
    enum { STEP = 1 << 20 };

    while (size > 0) {
        uint64_t step = size < STEP ? size : STEP;

        if (fallocate(file, 0, (off_t)offset, (off_t)step) == 0)
            offset += step, size -= step;
        else if (errno != EINTR)
            return errno == EOPNOTSUPP ? 0 : -1;
    }
#else
    (void)file, (void)offset, (void)size;
#endif
    return 0;
}

int pyfence_file_discard(int file, uint64_t offset, uint64_t size)
{
#ifdef __linux__
    return fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)size);
#else
    fpunchhole_t hole = {0, 0, (off_t)offset, (off_t)size};

    return fcntl(file, F_PUNCHHOLE, &hole);
#endif
}

/* Touching a mapping past the end of its file raises SIGBUS. */
static bool covers(int file, uint64_t offset, uint64_t size)
{
    struct stat status;

    if (fstat(file, &status) != 0)
        return false;
    errno = ERANGE;
    return offset <= (uint64_t)status.st_size && size <= (uint64_t)status.st_size - offset;
}

void *pyfence_file_map(int file, uint64_t offset, uint64_t size)
{
    void *memory;

    if (!covers(file, offset, size))
        return NULL;
    if (size != (size_t)size)
        return errno = ENOMEM, NULL;
    memory = mmap(NULL, (size_t)size, PROT_READ | PROT_WRITE, MAP_SHARED, file, (off_t)offset);
    return memory == MAP_FAILED ? NULL : memory;
}

void pyfence_file_unmap(void *memory, uint64_t size)
{
    munmap(memory, (size_t)size);
}

int pyfence_file_privatise(int file, uint64_t offset, void *memory, uint64_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), before = (uintptr_t)memory % page;
    volatile char *first = (char *)memory - before;

    if (!covers(file, offset, size) ||
        mmap((char *)memory - before, before + (size_t)size, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_FIXED, file, (off_t)(offset - before)) == MAP_FAILED)
        return -1;
    for (size_t i = 0; i < before + size; i += page)
        first[i] = first[i]; /* a page is copied when it is first written */
    return 0;
}

void pyfence_socket_ring(int socket)
{
    while (send(socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 && errno == EINTR)
        ;
}

enum { MOST_TAKEN = 64 };

unsigned pyfence_socket_pending(int socket)
{
    char bytes[MOST_TAKEN];
    ssize_t count = recv(socket, bytes, sizeof bytes, MSG_DONTWAIT | MSG_PEEK);

    return count > 0 ? (unsigned)count : 0;
}

void pyfence_socket_take(int socket, unsigned count)
{
    char bytes[MOST_TAKEN];

    (void)!recv(socket, bytes, count, MSG_DONTWAIT);
}

bool pyfence_socket_hung_up(int socket)
{
    struct pollfd wanted = {socket, POLLIN, 0};

    return poll(&wanted, 1, 0) > 0 && wanted.revents & (POLLHUP | POLLERR);
}

int64_t pyfence_os_roughly_now(void)
{
    struct timespec now;

#ifdef __linux__
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
#else
    clock_gettime(CLOCK_MONOTONIC_RAW_APPROX, &now);
#endif
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

#else /* Elsewhere the library links, and no segment can be made. */

static int refuse(int file, uint64_t offset, uint64_t size)
{
    (void)file, (void)offset, (void)size;
    errno = ENOSYS;
    return -1;
}

/* clang-format off */
int pyfence_file_lock(int f, uint64_t byte, int mode) { return refuse(f, byte, (uint64_t)mode); }
bool pyfence_file_locked(int f, uint64_t byte, uint64_t n) { return refuse(f, byte, n) != 0; }
int pyfence_file_extend(int f, uint64_t n) { return refuse(f, 0, n); }
int pyfence_file_commit(int f, uint64_t at, uint64_t n) { return refuse(f, at, n); }
int pyfence_file_discard(int f, uint64_t at, uint64_t n) { return refuse(f, at, n); }
void *pyfence_file_map(int f, uint64_t at, uint64_t n) { return refuse(f, at, n), NULL; }
void pyfence_file_unmap(void *memory, uint64_t n) { (void)memory, (void)n; }
int pyfence_file_privatise(int f, uint64_t at, void *memory, uint64_t n)
{ return (void)memory, refuse(f, at, n); }
void pyfence_socket_ring(int socket) { (void)socket; }
unsigned pyfence_socket_pending(int socket) { return (void)socket, 0; }
void pyfence_socket_take(int socket, unsigned count) { (void)socket, (void)count; }
bool pyfence_socket_hung_up(int socket) { return (void)socket, true; }
int64_t pyfence_os_roughly_now(void) { return pyfence_os_now(); }
/* clang-format on */

#endif
