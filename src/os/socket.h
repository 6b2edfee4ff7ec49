/* Descriptors that make an event loop wake: a pair of sockets, or two FIFOs where the two sides
 * share nothing but a folder. None of these calls waits. Those that return an int give a descriptor
 * or 0, or else -1 with errno set. Close the descriptors as files. */
#ifndef PYFENCE_OS_SOCKET_H
#define PYFENCE_OS_SOCKET_H

#include <stdbool.h>

int pyfence_socket_pair(int sockets[2]);

/* Makes the FIFO unless it exists, and opens it to ring or to wait on. */
int pyfence_socket_open_fifo(const char *path, bool to_ring);

/* Writes a byte. It never raises SIGPIPE. */
void pyfence_socket_ring(int socket);

unsigned pyfence_socket_pending(int socket);
void pyfence_socket_take(int socket, unsigned count);
bool pyfence_socket_hung_up(int socket);

#endif
