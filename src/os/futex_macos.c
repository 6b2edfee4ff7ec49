#include "system.h"

#include "futex.h"

#ifdef __APPLE__

#include <dlfcn.h>
#include <errno.h>
#include <mach/mach.h>
#include <pthread.h>

/* macOS 14.4 has public calls, looked up at run time so that one binary serves older systems
 * too. Those have the private calls underneath. */
int __ulock_wait(uint32_t operation, void *word, uint64_t old, uint32_t timeout_us);
int __ulock_wake(uint32_t operation, void *word, uint64_t value);

enum { SYNC_SHARED = 1, SYNC_ABSOLUTE_TIME_CLOCK = 32 };
enum { ULOCK_PRIVATE_32 = 1, ULOCK_SHARED_32 = 3, ULOCK_PRIVATE_64 = 5, ULOCK_SHARED_64 = 6 };
enum { ULOCK_WAKE_ALL = 0x100 };

static int (*sync_wait)(void *, uint64_t, size_t, uint32_t, uint32_t, uint64_t);
static int (*sync_wake[2])(void *, size_t, uint32_t);
static pthread_once_t looked_up = PTHREAD_ONCE_INIT;

static void look_up(void)
{
    *(void **)&sync_wait = dlsym(RTLD_DEFAULT, "os_sync_wait_on_address_with_timeout");
    *(void **)&sync_wake[false] = dlsym(RTLD_DEFAULT, "os_sync_wake_by_address_any");
    *(void **)&sync_wake[true] = dlsym(RTLD_DEFAULT, "os_sync_wake_by_address_all");
}

static uint32_t ulock_operation(unsigned size, bool shared)
{
    if (shared)
        return size == 4 ? ULOCK_SHARED_32 : ULOCK_SHARED_64;
    return size == 4 ? ULOCK_PRIVATE_32 : ULOCK_PRIVATE_64;
}

/* The kernel files a private sleeper under its address, and a shared one under the VM object of
 * its page. Memory that fork() copies gets a new object at the next write, so a shared sleeper
 * there would never be found again. */
static bool is_shared(const void *word)
{
    vm_address_t start = (uintptr_t)word;
    vm_size_t size;
    vm_region_basic_info_data_64_t region;
    mach_msg_type_number_t count = VM_REGION_BASIC_INFO_COUNT_64;
    mach_port_t unused;

    return vm_region_64(mach_task_self(), &start, &size, VM_REGION_BASIC_INFO_64,
                        (vm_region_info_t)&region, &count, &unused) != KERN_SUCCESS ||
           region.shared || region.inheritance != VM_INHERIT_COPY;
}

void pyfence_os_wait(const void *word, unsigned size, uint64_t old, int64_t ns, int64_t backoff_ns)
{
    bool shared = is_shared(word);
    int result;

    /* Nothing promises that a shared page keeps its object either. */
    ns = shared ? pyfence_shorter(ns, PYFENCE_SECOND) : pyfence_bounded_sleep(ns);
    pthread_once(&looked_up, look_up);
    if (sync_wait)
        result = sync_wait((void *)word, old, size, shared ? SYNC_SHARED : 0,
                           SYNC_ABSOLUTE_TIME_CLOCK, (uint64_t)ns);
    else
        result = __ulock_wait(ulock_operation(size, shared), (void *)word, old,
                              (uint32_t)(ns / 1000 + 1));
    if (result < 0 && errno != ETIMEDOUT && errno != EINTR)
        pyfence_os_nap(pyfence_shorter(ns, backoff_ns));
}

/* Says whether anybody slept there. */
static bool wake(void *word, unsigned size, bool all, bool shared)
{
    if (sync_wake[all])
        return sync_wake[all](word, size, shared ? SYNC_SHARED : 0) == 0;
    return __ulock_wake(ulock_operation(size, shared) | (all ? ULOCK_WAKE_ALL : 0), word, 0) == 0;
}

/* A word's sleepers are all of one kind, so the waker tries both and need not ask which. */
bool pyfence_os_wake(const void *word, unsigned size, bool all)
{
    pthread_once(&looked_up, look_up);
    return wake((void *)word, size, all, false) || wake((void *)word, size, all, true);
}

#endif
