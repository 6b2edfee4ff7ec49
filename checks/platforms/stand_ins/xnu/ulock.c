/* xnu's sleeping calls on Linux futexes, and a program that waits through them.
 *
 * As in bsd/kern/sys_ulock.c, a private sleeper is filed under its address and a shared one under
 * its page's VM object, which a fork() replaces unless the mapping is shared. Here a futex's bit
 * set plays the object. A sleeper that nobody wakes ends the program.
 *
 *   -DPUBLIC_CALLS    adds the calls of macOS 14.4
 *   -DCLAIM=0 or 1    makes vm_region_64() call all memory private, or all shared
 */
#define _GNU_SOURCE
#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <mach/mach.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "atomics.h"
#include "status.h"
#include "wait.h"

enum { PRIVATE_32 = 1, SHARED_32 = 3, PRIVATE_64 = 5, SHARED_64 = 6, WAKE_ALL = 0x100 };

static uint32_t forks, asleep;

static bool is_mapped_shared(uintptr_t address)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    unsigned long start, end;
    char mode[5] = "";

    while (fscanf(maps, "%lx-%lx %4s%*[^\n]", &start, &end, mode) == 3 && address >= end)
        ;
    fclose(maps);
    return mode[3] == 's';
}

int vm_region_64(mach_port_t task, vm_address_t *start, vm_size_t *size, int flavor,
                 vm_region_info_t info, mach_msg_type_number_t *count, mach_port_t *name)
{
#ifndef CLAIM
#define CLAIM is_mapped_shared(*start)
#endif
    vm_region_basic_info_data_64_t region = {CLAIM ? VM_INHERIT_SHARE : VM_INHERIT_COPY, 0};

    *(vm_region_basic_info_data_64_t *)info = region;
    return KERN_SUCCESS;
}

static long futex(int command, uint32_t operation, void *word, uint32_t value, void *deadline)
{
    bool shared = operation == SHARED_32 || operation == SHARED_64;
    uint32_t object = shared && !is_mapped_shared((uintptr_t)word) ? 1u << forks % 32 : 1;

    command |= shared ? 0 : FUTEX_PRIVATE_FLAG;
    return syscall(SYS_futex, word, command, value, deadline, NULL, object);
}

int __ulock_wait(uint32_t operation, void *word, uint64_t old, uint32_t timeout_us)
{
    struct timespec deadline;

    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += PATIENCE;
    pyfence_atomic_u32_store(&asleep, 1, PYFENCE_SEQ_CST);
    if (futex(FUTEX_WAIT_BITSET, operation, word, (uint32_t)old, &deadline) && errno == ETIMEDOUT) {
        fputs("a wake-up was missed\n", stderr);
        _exit(1);
    }
    return 0;
}

int __ulock_wake(uint32_t operation, void *word, uint64_t value)
{
    uint32_t most = operation & WAKE_ALL ? INT_MAX : 1;

    if (futex(FUTEX_WAKE_BITSET, operation & ~WAKE_ALL, word, most, NULL) > 0)
        return 0;
    errno = ENOENT;
    return -1;
}

#ifdef PUBLIC_CALLS
static uint32_t operation_for(size_t size, uint32_t shared)
{
    return size == 4 ? (shared ? SHARED_32 : PRIVATE_32) : (shared ? SHARED_64 : PRIVATE_64);
}

int os_sync_wait_on_address_with_timeout(void *word, uint64_t old, size_t size, uint32_t flags,
                                         uint32_t clock, uint64_t timeout_ns)
{
    return __ulock_wait(operation_for(size, flags), word, old, 0);
}

int os_sync_wake_by_address_any(void *word, size_t size, uint32_t flags)
{
    return __ulock_wake(operation_for(size, flags), word, 0);
}

int os_sync_wake_by_address_all(void *word, size_t size, uint32_t flags)
{
    return __ulock_wake(operation_for(size, flags) | WAKE_ALL, word, 0);
}
#endif

static bool wide;

static void *wait_for(void *word)
{
    uint32_t narrow_seen;
    uint64_t wide_seen;

    if (wide ? pyfence_atomic_u64_wait(word, 0, &wide_seen, PYFENCE_FOREVER, PYFENCE_ACQUIRE)
             : pyfence_atomic_u32_wait(word, 0, &narrow_seen, PYFENCE_FOREVER, PYFENCE_ACQUIRE))
        abort();
    return NULL;
}

static void notify(void *word)
{
    if (wide) {
        pyfence_atomic_u64_store(word, UINT64_MAX, PYFENCE_RELEASE);
        pyfence_atomic_u64_notify_all(word);
    } else {
        pyfence_atomic_u32_store(word, 1, PYFENCE_RELEASE);
        pyfence_atomic_u32_notify_one(word);
    }
}

/* A thread sleeps on the word while the process forks. Then the parent or the child wakes it. */
static void wake_after_a_fork(void *word, bool from_child)
{
    pthread_t waiter;

    asleep = 0;
    pthread_create(&waiter, NULL, wait_for, word);
    do
        usleep(50000);
    while (!pyfence_atomic_u32_load(&asleep, PYFENCE_SEQ_CST));
    usleep(50000);
    if (fork() == 0) {
        if (from_child)
            notify(word);
        _exit(0);
    }
    wait(NULL);
    forks++;
    if (!from_child)
        notify(word);
    pthread_join(waiter, NULL);
}

static void *shared_word(void)
{
    return mmap(NULL, 8, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

int main(void)
{
    for (int round = 0; round < 2; round++) {
        wide = round;
        wake_after_a_fork(calloc(1, 8), false);
        wake_after_a_fork(shared_word(), false);
        wake_after_a_fork(shared_word(), true);
    }
    return 0;
}
