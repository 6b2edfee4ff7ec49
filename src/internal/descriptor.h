/* What segments and channels need from an operating system: memory that is a file, locks that die
 * with their holder, and a socket to ring. Only Linux and macOS have all of it.
 *
 * Those that return an int give 0, or -1 with errno set, unless they say otherwise.
 */
#ifndef PYFENCE_INTERNAL_DESCRIPTOR_H
#define PYFENCE_INTERNAL_DESCRIPTOR_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { PYFENCE_UNLOCK = 0, PYFENCE_SHARED = 1, PYFENCE_EXCLUSIVE = 2 };

/* Locks one byte, without waiting. The lock belongs to the open file description: it travels with
 * dup, fork and mmap, and ends when the last of those has gone. */
int pyfence_file_lock(int file, uint64_t byte, int mode);

/* Does another description lock any of these bytes? In doubt, it does. */
bool pyfence_file_locked(int file, uint64_t byte, uint64_t count);

/* Makes the file at least `size` bytes long. Its last byte must not be in use. */
int pyfence_file_extend(int file, uint64_t size);

/* Sets memory aside for a range, and gives it back. macOS can do only the second, and gVisor only
 * the first. */
int pyfence_file_commit(int file, uint64_t offset, uint64_t size);
int pyfence_file_discard(int file, uint64_t offset, uint64_t size);

/* NULL on failure, with ERANGE if the file is too short. */
void *pyfence_file_map(int file, uint64_t offset, uint64_t size);
void pyfence_file_unmap(void *memory, uint64_t size);

/* Turns the pages under `size` bytes at `memory`, mapped from `offset`, into a private copy. */
int pyfence_file_privatise(int file, uint64_t offset, void *memory, uint64_t size);

#ifdef __cplusplus
}
#endif

/* None of these waits. */
void pyfence_socket_ring(int socket);
unsigned pyfence_socket_pending(int socket);
void pyfence_socket_take(int socket, unsigned count);
bool pyfence_socket_hung_up(int socket);

/* Like pyfence_os_now(), but several times cheaper and only good to some milliseconds. */
int64_t pyfence_os_roughly_now(void);

#endif
