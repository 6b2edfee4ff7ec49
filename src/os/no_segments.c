/* On a system without segments the library still links. pyfence_os_install() refuses, and whatever
 * makes or opens a segment calls that first, so the rest of this file never runs. */
#include "system.h"

#include "path.h"
#include "process.h"
#include "socket.h"

#if !PYFENCE_HAS_SEGMENTS

#include <errno.h>
#include <stddef.h>

#if defined(__GNUC__)
#pragma GCC diagnostic ignored "-Wunused-parameter"
#else
#pragma warning(disable : 4100)
#endif

/* clang-format off */
#define REFUSES { return errno = ENOSYS, -1; }
#define GIVES_NOTHING { return 0; }

int pyfence_os_install(const pyfence_os_hooks *hooks) REFUSES
uint64_t pyfence_os_process(void) GIVES_NOTHING
uint64_t pyfence_os_user(void) GIVES_NOTHING
uint64_t pyfence_os_unique(void) GIVES_NOTHING

int pyfence_file_open(const char *path) REFUSES
int pyfence_file_follow(const char *path) REFUSES
int pyfence_file_create(const char *path) REFUSES
int pyfence_file_reopen(int file, const char *path) REFUSES
int pyfence_file_adopt(int file) REFUSES
void pyfence_file_close(int file) {}
int pyfence_file_stat(int file, pyfence_file_status *status) REFUSES
int pyfence_file_read(int file, uint64_t offset, void *data, uint64_t size) REFUSES
int pyfence_file_lock(int file, uint64_t byte, int mode) REFUSES
bool pyfence_file_locked(int file, uint64_t byte, uint64_t count) GIVES_NOTHING
int pyfence_file_check_size(uint64_t size) REFUSES
int pyfence_file_resize(int file, uint64_t size) REFUSES
int pyfence_file_extend(int file, uint64_t size) REFUSES
uint64_t pyfence_file_room(int file) GIVES_NOTHING
bool pyfence_file_in_memory(int file) GIVES_NOTHING
void *pyfence_file_map(int file, uint64_t offset, uint64_t size) GIVES_NOTHING
void pyfence_file_unmap(void *memory, uint64_t size) {}
int pyfence_file_commit(int file, uint64_t offset, uint64_t size, bool unused) REFUSES
int pyfence_file_discard(int file, uint64_t offset, uint64_t size) REFUSES
int pyfence_file_create_anonymous(const char *label) REFUSES
int pyfence_file_find_anonymous(const char *label, uint64_t likely) REFUSES

const char *pyfence_path_default_base(void) { return ""; }
int pyfence_path_absolute(const char *path, char *absolute, uint64_t room) REFUSES
int pyfence_path_stat(const char *path, pyfence_file_status *status) REFUSES
int pyfence_path_make_private_folder(const char *path) REFUSES
int pyfence_path_link(const char *from, const char *to) REFUSES
int pyfence_path_rename(const char *from, const char *to) REFUSES
int pyfence_path_remove(const char *path) REFUSES
void pyfence_path_list(const char *folder, void (*visit)(void *, const char *), void *context) {}

int pyfence_socket_pair(int sockets[2]) REFUSES
int pyfence_socket_open_fifo(const char *path, bool to_ring) REFUSES
void pyfence_socket_ring(int socket) {}
unsigned pyfence_socket_pending(int socket) GIVES_NOTHING
void pyfence_socket_take(int socket, unsigned count) {}
bool pyfence_socket_hung_up(int socket) GIVES_NOTHING
/* clang-format on */

#endif
