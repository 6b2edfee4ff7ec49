#ifndef _GNU_SOURCE
#define _GNU_SOURCE 1
#endif
#include "os.h"

#define SECOND INT64_C(1000000000)

static int64_t shorter(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* Keeps a sleep within every system's units. The caller comes back for the rest. */
static int64_t bounded(int64_t ns)
{
    return shorter(ns, 1000 * SECOND);
}

#if defined(_WIN32)

#ifndef _WIN32_WINNT
#define _WIN32_WINNT 0x0A00
#endif
#include <windows.h>
#ifdef _MSC_VER
#pragma comment(lib, "synchronization")
#endif

static DWORD milliseconds(int64_t ns)
{
    return (DWORD)((bounded(ns) + 999999) / 1000000);
}

int64_t pyfence_os_now(void)
{
    LARGE_INTEGER count, rate;

    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&rate);
    return count.QuadPart / rate.QuadPart * SECOND +
           count.QuadPart % rate.QuadPart * SECOND / rate.QuadPart;
}

void pyfence_os_yield(void)
{
    SwitchToThread();
}

void pyfence_os_nap(int64_t ns)
{
    Sleep(milliseconds(ns));
}

/* WakeByAddress does not reach other processes, so every sleep is also a poll. */
void pyfence_os_wait(const void *word, unsigned size, uint64_t old, int64_t ns, int64_t backoff_ns)
{
    WaitOnAddress((void *)word, &old, size, milliseconds(shorter(ns, backoff_ns)));
}

void pyfence_os_wake(const void *word, unsigned size, bool all)
{
    (void)size;
    if (all)
        WakeByAddressAll((void *)word);
    else
        WakeByAddressSingle((void *)word);
}

#else

#include <sched.h>
#include <time.h>

int64_t pyfence_os_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

void pyfence_os_yield(void)
{
    sched_yield();
}

void pyfence_os_nap(int64_t ns)
{
    struct timespec span = {0};

    span.tv_sec = (time_t)(bounded(ns) / SECOND);
    span.tv_nsec = (long)(ns % SECOND);
    nanosleep(&span, NULL);
}

#if defined(__linux__)

#include <errno.h>
#include <limits.h>
#include <sys/syscall.h>
#include <unistd.h>

#if !defined(SYS_futex_waitv) && !defined(__mips__) && !defined(__alpha__)
#define SYS_futex_waitv 449
#endif

/* From the kernel's ABI, since musl ships no <linux/futex.h>. None is the private variant. */
enum { FUTEX_WAIT = 0, FUTEX_WAKE = 1, FUTEX_32 = 2 };

/* A futex has 32 bits, so one alone would miss a change in the other half of a 64-bit word.
 * futex_waitv (Linux 5.16) compares both. Returns false where the kernel does not allow it. */
static bool wait_on_both_halves(const uint32_t *word, const uint32_t old[2], int64_t ns)
{
#ifdef SYS_futex_waitv
    const struct {
        uint64_t value, address;
        uint32_t flags, reserved;
    } halves[2] = {{old[0], (uintptr_t)word, FUTEX_32, 0},
                   {old[1], (uintptr_t)(word + 1), FUTEX_32, 0}};
    int64_t end = pyfence_os_now() + bounded(ns);
    const int64_t deadline[2] = {end / SECOND, end % SECOND};

    return syscall(SYS_futex_waitv, halves, 2, 0, deadline, CLOCK_MONOTONIC) >= 0 ||
           errno == EAGAIN || errno == ETIMEDOUT || errno == EINTR;
#else
    (void)word, (void)old, (void)ns;
    return false;
#endif
}

void pyfence_os_wait(const void *word, unsigned size, uint64_t old, int64_t ns, int64_t backoff_ns)
{
    const union {
        uint64_t whole;
        uint32_t halves[2];
    } value = {old};
    long span[2]; /* SYS_futex takes longs even where time_t is wider */

    if (size == 8) {
        if (wait_on_both_halves(word, value.halves, ns))
            return;
        old = value.halves[0];
        ns = shorter(ns, backoff_ns);
    }
    span[0] = (long)(bounded(ns) / SECOND);
    span[1] = (long)(ns % SECOND);
    /* Memory that takes no futex, such as a device's, is polled. */
    if (syscall(SYS_futex, word, FUTEX_WAIT, (uint32_t)old, span, NULL, 0) < 0 && errno != EAGAIN &&
        errno != ETIMEDOUT && errno != EINTR)
        pyfence_os_nap(shorter(ns, backoff_ns));
}

void pyfence_os_wake(const void *word, unsigned size, bool all)
{
    (void)size;
    syscall(SYS_futex, word, FUTEX_WAKE, all ? INT_MAX : 1, NULL, NULL, 0);
}

#elif defined(__APPLE__)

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
    ns = shared ? shorter(ns, SECOND) : bounded(ns);
    pthread_once(&looked_up, look_up);
    if (sync_wait)
        result = sync_wait((void *)word, old, size, shared ? SYNC_SHARED : 0,
                           SYNC_ABSOLUTE_TIME_CLOCK, (uint64_t)ns);
    else
        result = __ulock_wait(ulock_operation(size, shared), (void *)word, old,
                              (uint32_t)(ns / 1000 + 1));
    if (result < 0 && errno != ETIMEDOUT && errno != EINTR)
        pyfence_os_nap(shorter(ns, backoff_ns));
}

/* Says whether anybody slept there. */
static bool wake(void *word, unsigned size, bool all, bool shared)
{
    if (sync_wake[all])
        return sync_wake[all](word, size, shared ? SYNC_SHARED : 0) == 0;
    return __ulock_wake(ulock_operation(size, shared) | (all ? ULOCK_WAKE_ALL : 0), word, 0) == 0;
}

/* A word's sleepers are all of one kind, so the waker tries both and need not ask which. */
void pyfence_os_wake(const void *word, unsigned size, bool all)
{
    pthread_once(&looked_up, look_up);
    if (!wake((void *)word, size, all, false))
        wake((void *)word, size, all, true);
}

#else /* any other POSIX system polls */

void pyfence_os_wait(const void *word, unsigned size, uint64_t old, int64_t ns, int64_t backoff_ns)
{
    (void)word, (void)size, (void)old;
    pyfence_os_nap(shorter(ns, backoff_ns));
}

void pyfence_os_wake(const void *word, unsigned size, bool all)
{
    (void)word, (void)size, (void)all;
}

#endif
#endif

#if defined(__linux__)
#include <sys/mman.h>
#endif

/* Faulting in small pages costs more than copying into them. */
void pyfence_os_expect_filling(void *memory, uint64_t size)
{
#ifdef MADV_HUGEPAGE
    const uintptr_t huge = 2 << 20;
    uintptr_t skipped = -(uintptr_t)memory % huge;

    if (size >= PYFENCE_WORTH_HUGE_PAGES)
        madvise((char *)memory + skipped, (size_t)(size - skipped) / huge * huge, MADV_HUGEPAGE);
#else
    (void)memory, (void)size;
#endif
}
