/* Makes a fault point of each system call that another process can observe, and keeps track of
 * what is mapped and which pages have memory. The linker puts __wrap_F in the place of F. */
#include <errno.h>
#include <stddef.h>
#include <sys/stat.h>

#include "world.h"

enum { MOST_MAPPINGS = 64 };

static struct mapping {
    uintptr_t start;
    uint64_t size, offset;
    struct file *file;
} mappings[MOST_MAPPINGS];
static int mapped;

static struct file *file_of(int descriptor)
{
    struct file *file = world->files;
    struct stat status;

    REQUIRE(fstat(descriptor, &status) == 0);
    while (file->inode && (file->inode != status.st_ino || file->device != status.st_dev))
        REQUIRE(++file < world->files + MOST_FILES);
    file->device = status.st_dev, file->inode = status.st_ino;
    return file;
}

uint64_t locate(const volatile void *address, uint64_t size)
{
    for (const struct mapping *it = mappings; it < mappings + mapped; it++) {
        uint64_t within = (uintptr_t)address - it->start, offset = it->offset + within;

        if (within >= it->size)
            continue;
        for (uint64_t page = offset / PAGE; page * PAGE < offset + size; page++)
            if (!it->file->has_memory[page])
                fail("process %d touched byte %llu of a file, which has no memory there",
                     this_process(), (unsigned long long)offset);
        return (uint64_t)(it->file - world->files + 1) << 32 | offset;
    }
    return 0;
}

uint64_t memory_of(int descriptor, uint64_t from)
{
    const struct file *file = file_of(descriptor);
    uint64_t pages = 0;

    for (uint64_t page = from / PAGE; page < MOST_PAGES; page++)
        pages += file->has_memory[page];
    return pages * PAGE;
}

static uint64_t pages_in_use(void)
{
    uint64_t pages = 0;

    for (const struct file *file = world->files; file->inode; file++)
        for (uint64_t page = 0; page < MOST_PAGES; page++)
            pages += file->has_memory[page];
    return pages;
}

void limit_memory(uint64_t more)
{
    world->most_pages = pages_in_use() + more / PAGE;
}

static void mark(int descriptor, uint64_t offset, uint64_t size, bool has_memory)
{
    struct file *file = file_of(descriptor);

    REQUIRE(offset + size <= (uint64_t)MOST_PAGES * PAGE);
    for (uint64_t page = offset / PAGE; page * PAGE < offset + size; page++)
        file->has_memory[page] = has_memory;
}

#define WRAPPED(type, name, ...)             \
    type __real_pyfence_##name(__VA_ARGS__); \
    type __wrap_pyfence_##name(__VA_ARGS__)

WRAPPED(void *, file_map, int file, uint64_t offset, uint64_t size)
{
    void *memory = __real_pyfence_file_map(file, offset, size);

    REQUIRE(mapped < MOST_MAPPINGS);
    if (memory)
        mappings[mapped++] = (struct mapping){(uintptr_t)memory, size, offset, file_of(file)};
    return memory;
}

WRAPPED(void, file_unmap, void *memory, uint64_t size)
{
    opaque_step(CALLER, false);
    for (int i = 0; i < mapped; i++)
        if (mappings[i].start == (uintptr_t)memory)
            mappings[i] = mappings[--mapped];
    __real_pyfence_file_unmap(memory, size);
}

/* The pages come when they are touched. */
int __wrap_pyfence_file_commit(int file, uint64_t offset, uint64_t size, bool unused)
{
    (void)unused;
    opaque_step(CALLER, true);
    if (world->most_pages && pages_in_use() + size / PAGE > world->most_pages)
        return errno = ENOSPC, -1;
    mark(file, offset, size, true);
    return 0;
}

WRAPPED(int, file_discard, int file, uint64_t offset, uint64_t size)
{
    opaque_step(CALLER, true);
    mark(file, offset, size, false);
    return __real_pyfence_file_discard(file, offset, size);
}

uint64_t __wrap_pyfence_os_memory_left(void)
{
    return UINT64_MAX;
}

#define STEP(changes, type, name, arguments, ...) \
    WRAPPED(type, name, __VA_ARGS__)              \
    {                                             \
        opaque_step(CALLER, changes);             \
        return __real_pyfence_##name arguments;   \
    }

STEP(true, int, file_create, (path), const char *path)
STEP(false, int, file_open, (path), const char *path)
STEP(true, void, file_close, (file), int file)
STEP(true, int, file_resize, (file, size), int file, uint64_t size)
STEP(true, int, file_extend, (file, size), int file, uint64_t size)
STEP(true, int, file_lock, (file, byte, mode), int file, uint64_t byte, int mode)
STEP(false, bool, file_locked, (file, byte, count), int file, uint64_t byte, uint64_t count)
STEP(false, int, path_stat, (path, status), const char *path, void *status)
STEP(true, int, path_link, (from, to), const char *from, const char *to)
STEP(true, int, path_rename, (from, to), const char *from, const char *to)
STEP(true, int, path_remove, (path), const char *path)
STEP(true, int, socket_open_fifo, (path, to_ring), const char *path, bool to_ring)
STEP(true, void, socket_ring, (socket), int socket)
STEP(true, void, socket_take, (socket, count), int socket, unsigned count)
STEP(false, unsigned, socket_pending, (socket), int socket)
STEP(false, bool, socket_hung_up, (socket), int socket)
