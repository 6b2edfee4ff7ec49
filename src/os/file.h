/* Files as shared memory, with locks that end when their holder does.
 *
 * Those that return an int give a descriptor or 0, or else -1 with errno set. No descriptor
 * survives exec, or has the number of a standard stream.
 */
#ifndef PYFENCE_OS_FILE_H
#define PYFENCE_OS_FILE_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t device, inode, size, user;
    bool is_folder, is_private; /* private: no permission for other users */
} pyfence_file_status;

static inline bool pyfence_file_same(const pyfence_file_status *a, const pyfence_file_status *b)
{
    return a->device == b->device && a->inode == b->inode;
}

/* Only follow opens what a link leads to. create fails if the path exists. */
int pyfence_file_open(const char *path);
int pyfence_file_follow(const char *path);
int pyfence_file_create(const char *path);

/* Another description of a file, whose locks are its own. `path` may be NULL, or out of date. */
int pyfence_file_reopen(int file, const char *path);

/* Takes over a descriptor that came from another process, and gives its new number. Allows -1. */
int pyfence_file_adopt(int file);

/* Allows -1, and keeps errno. */
void pyfence_file_close(int file);

int pyfence_file_stat(int file, pyfence_file_status *status);
int pyfence_file_read(int file, uint64_t offset, void *data, uint64_t size);

#ifdef __cplusplus
extern "C" {
#endif

enum { PYFENCE_UNLOCK = 0, PYFENCE_SHARED = 1, PYFENCE_EXCLUSIVE = 2 };

/* Locks one byte, without waiting; EAGAIN if another description has it. The lock travels with dup,
 * fork and mmap, and ends when the last of those has gone. */
int pyfence_file_lock(int file, uint64_t byte, int mode);

/* Does another description lock any of these bytes? In doubt, it does. */
bool pyfence_file_locked(int file, uint64_t byte, uint64_t count);

#ifdef __cplusplus
}
#endif

/* EFBIG where a file of this size would get the process a signal. */
int pyfence_file_check_size(uint64_t size);

/* resize is for a file that nobody else has. extend makes it at least so long, and its last byte
 * must not be in use. */
int pyfence_file_resize(int file, uint64_t size);
int pyfence_file_extend(int file, uint64_t size);

/* What its file system has left, or UINT64_MAX if that does not say. */
uint64_t pyfence_file_room(int file);

/* Does it take the machine's memory, not a disk's? */
bool pyfence_file_in_memory(int file);

/* NULL on failure, with ERANGE if the file is too short. */
void *pyfence_file_map(int file, uint64_t offset, uint64_t size);
void pyfence_file_unmap(void *memory, uint64_t size);

/* Sets memory aside for a range, so that touching it raises no SIGBUS. macOS can do that only by
 * writing, so only for a range that nobody uses yet. */
int pyfence_file_commit(int file, uint64_t offset, uint64_t size, bool unused);

/* Gives a range's memory back. gVisor cannot. */
int pyfence_file_discard(int file, uint64_t offset, uint64_t size);

/* Memory with no path, which only its holders keep alive. ENOSYS where there is no such thing. find
 * borrows a descriptor from any process of this user, trying `likely` first; EACCES if that one is
 * another user's. */
int pyfence_file_create_anonymous(const char *label);
int pyfence_file_find_anonymous(const char *label, uint64_t likely);

#endif
