/* The real channels in the checker's memory. Process n has one handle, and is member n.
 *
 * This stands in for the system: the file is the arena, nobody dies, and a counter is the
 * doorbell's socket.
 */
#include <stdlib.h>

#include "channel/kinds.h"
#include "channel/lane.h"
#include "channel/latest.h"
#include "channel/opening.h"
#include "channel/queue.h"
#include "channel/waiting.h"
#include "os/memory.h"
#include "os/socket.h"

enum { PROCESSES = 4, RING = 4096, FAILED = 100 };

/* The checker copies its memory for each run. So all else lies where further members would. */
enum { SOCKET_AT = 2048, TABLE_AT = 12288, RINGS_AT = 16384, BLOCKS_AT = RINGS_AT + 2 * RING };

extern unsigned char route_arena[];

static struct {
    pyfence_region region;
    pyfence_segment segment;
    pyfence_channel *channel;
} processes[PROCESSES];

static unsigned char data[PYFENCE_CHUNK];

/* A Latest has so many small slots, in place of the rings. */
int pyfence_tiny_use_slots(uint64_t slots)
{
    for (int i = 0; i < PROCESSES; i++) {
        pyfence_latest *it = (pyfence_latest *)processes[i].channel;

        it->first_slot = route_arena + RINGS_AT, it->slots = slots, it->slot_size = 64;
        it->room = 56;
    }
    return PYFENCE_OK;
}

int pyfence_tiny_create(uint64_t number, uint64_t maxsize)
{
    const pyfence_channel_kind *kind = number == PYFENCE_KIND_QUEUE    ? &pyfence_queue_kind
                                       : number == PYFENCE_KIND_LATEST ? &pyfence_latest_kind
                                                                       : &pyfence_pipe_kind;
    const pyfence_channel_settings settings = {number, 1, RING, maxsize, 0};
    struct pyfence_channel_shared *shared = (void *)(route_arena + PYFENCE_HEADER_SIZE);
    int status = PYFENCE_OK;

    shared->settings = settings;
    shared->tag = PYFENCE_CHANNEL_TAG;
    pyfence_process.mutex.state = 0; /* the checker abandons calls */
    for (int i = 0; i < PROCESSES && status == PYFENCE_OK; i++) {
        pyfence_region *region = &processes[i].region;

        pyfence_mappings_free(region);
        free(processes[i].channel);
        memset(&processes[i], 0, sizeof *processes);
        region->base = route_arena;
        region->header.size = PYFENCE_CHANNEL_HEADER_SIZE + kind->measure(&settings);
        processes[i].segment.region = region;
        if ((status = pyfence_channel_open(&processes[i].channel, kind, &processes[i].segment)))
            break;
        /* Process 0 has role 0, and the others share role 1. */
        kind->bind(processes[i].channel, number != PYFENCE_KIND_QUEUE && i > 0);
        for (int lane = 0; lane < 2 && number == PYFENCE_KIND_PIPE; lane++)
            ((pyfence_stream *)processes[i].channel)->lanes[lane].ring.data =
                route_arena + RINGS_AT + lane * RING;
        processes[i].channel->check_at = INT64_MAX;
        processes[i].channel->role_word = NULL;
        status =
            pyfence_channel_prepare_for(processes[i].channel, PYFENCE_SENDS | PYFENCE_RECEIVES);
    }
    shared->ownership.sweep_at = pyfence_os_now() + 1;
    pyfence_heap_format(&processes[0].region);
    if (status == PYFENCE_OK && number == PYFENCE_KIND_LATEST)
        return pyfence_tiny_use_slots(16);
    return status == PYFENCE_OK ? kind->format(processes[0].channel) : status;
}

/* Each byte of the message is `value`. */
int pyfence_tiny_send(int process, int value, uint64_t size)
{
    return pyfence_channel_send(processes[process].channel, memset(data, value, size), size, -1);
}

int pyfence_tiny_try_send(int process, int value, uint64_t size)
{
    return pyfence_channel_try_send(processes[process].channel, memset(data, value, size), size);
}

static int value_of(int status, uint64_t size)
{
    if (status != PYFENCE_OK)
        return -status;
    return size && data[0] == data[size - 1] ? data[0] : -FAILED;
}

/* These two give the message's value, or minus the status. */
int pyfence_tiny_recv(int process)
{
    uint64_t size;
    int status = pyfence_channel_recv(processes[process].channel, data, sizeof data, &size, -1);

    return value_of(status, size);
}

int pyfence_tiny_try_recv(int process)
{
    uint64_t size;
    int status = pyfence_channel_try_recv(processes[process].channel, data, sizeof data, &size, 0);

    return value_of(status, size);
}

/* A wait that has slept before, which polls less often than a whole call does. */
int pyfence_tiny_sleep(int process, uint64_t use)
{
    pyfence_channel_wait wait = {.timeout_ns = PYFENCE_FOREVER, .slept = 1};
    int status;

    do
        status = pyfence_channel_await(processes[process].channel, use, 8, &wait);
    while (status == PYFENCE_TIMEOUT);
    return status;
}

int pyfence_tiny_look(int process)
{
    return pyfence_channel_has_message(processes[process].channel);
}

int pyfence_tiny_count(int process)
{
    uint64_t count, nbytes;
    bool full;
    int status = pyfence_channel_backlog(processes[process].channel, &count, &nbytes, &full);

    return status == PYFENCE_OK ? (int)count : -status;
}

/* Takes the first free block, and overwrites where a chunk with three long records has its link. */
int pyfence_tiny_scribble(int process)
{
    pyfence_mapping *block;
    int status = pyfence_heap_take(&processes[process].channel->heap, PYFENCE_CHUNK, &block);

    if (status == PYFENCE_OK)
        memset(block->data + 3 * PYFENCE_QUEUE_INLINE, 0xFF, 256);
    return status;
}

/* Publishes what the next slots of a Latest still have, in one step. */
int pyfence_tiny_skip(uint64_t values)
{
    uint64_t *published = &((pyfence_latest *)processes->channel)->shared->published;

    pyfence_store(published, pyfence_word(published) + values);
    return PYFENCE_OK;
}

int pyfence_tiny_collect(int process)
{
    pyfence_heap_collect(&processes[process].channel->heap, 0, (void *)(route_arena + TABLE_AT));
    return PYFENCE_OK;
}

/* Overwrites the start of the first block if it is free, in fewer steps than a sender would. */
int pyfence_tiny_reuse(void)
{
    if (pyfence_load((uint64_t *)(void *)(route_arena + TABLE_AT)) % PYFENCE_BLOCK_STATES ==
        PYFENCE_BLOCK_WARM)
        memset(route_arena + BLOCKS_AT, 0xFF, 128);
    return PYFENCE_OK;
}

/* Makes a receiver revoke a claim at the head as soon as it sees one. */
int pyfence_tiny_lose_patience(int process)
{
    pyfence_queue *queue = (pyfence_queue *)processes[process].channel;

    queue->stalled = queue->shared->head;
    return PYFENCE_OK;
}

/* Process 0 rings, and process 1 keeps its descriptor in step. */
int pyfence_tiny_use_doorbell(void)
{
    int descriptor;

    processes[0].channel->doorbell[1] = processes[1].channel->doorbell[0] = 0;
    return pyfence_channel_fileno(processes[1].channel, &descriptor);
}

int pyfence_tiny_readable(void)
{
    return pyfence_socket_pending(0) > 0;
}

/* A kernel orders the calls on one socket, and what is done around them. */

#define SOCKET ((uint64_t *)(void *)(route_arena + SOCKET_AT))

void pyfence_socket_ring(int socket)
{
    (void)socket;
    pyfence_atomic_u64_fetch_add(SOCKET, 1, PYFENCE_ACQ_REL);
    PYFENCE_RELEASE_FENCE();
}

unsigned pyfence_socket_pending(int socket)
{
    (void)socket;
    PYFENCE_ACQUIRE_FENCE();
    return (unsigned)pyfence_atomic_u64_load(SOCKET, PYFENCE_ACQUIRE);
}

void pyfence_socket_take(int socket, unsigned count)
{
    (void)socket;
    pyfence_atomic_u64_fetch_sub(SOCKET, count, PYFENCE_ACQ_REL);
}

#pragma GCC diagnostic ignored "-Wunused-parameter"

/* The file has the first block, the table, and then the other blocks. */
void *pyfence_file_map(int file, uint64_t offset, uint64_t size)
{
    uint64_t first =
        pyfence_round_up(PYFENCE_HEADER_SIZE + processes->region.header.size, PYFENCE_GRAIN);

    if (offset == first + PYFENCE_GRAIN)
        return route_arena + TABLE_AT;
    return route_arena + BLOCKS_AT + (offset == first ? 0 : offset - first - PYFENCE_GRAIN);
}

/* clang-format off */
void pyfence_file_unmap(void *memory, uint64_t size) {}
int pyfence_file_lock(int file, uint64_t byte, int mode) { return 0; }
bool pyfence_file_locked(int file, uint64_t byte, uint64_t count) { return true; }
int pyfence_file_check_size(uint64_t size) { return 0; }
int pyfence_file_extend(int file, uint64_t size) { return 0; }
int pyfence_file_commit(int file, uint64_t offset, uint64_t size, bool unused) { return 0; }
int pyfence_file_discard(int file, uint64_t offset, uint64_t size) { return 0; }
uint64_t pyfence_file_room(int file) { return UINT64_MAX; }
bool pyfence_file_in_memory(int file) { return false; }
/* clang-format on */
