#include "system.h"

#include "futex.h"

#ifdef __linux__

#include <errno.h>
#include <limits.h>
#include <sys/syscall.h>
#include <time.h>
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
    int64_t end = pyfence_os_now() + pyfence_bounded_sleep(ns);
    const int64_t deadline[2] = {end / PYFENCE_SECOND, end % PYFENCE_SECOND};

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
        ns = pyfence_shorter(ns, backoff_ns);
    }
    span[0] = (long)(pyfence_bounded_sleep(ns) / PYFENCE_SECOND);
    span[1] = (long)(ns % PYFENCE_SECOND);
    /* Memory that takes no futex, such as a device's, is polled. */
    if (syscall(SYS_futex, word, FUTEX_WAIT, (uint32_t)old, span, NULL, 0) < 0 && errno != EAGAIN &&
        errno != ETIMEDOUT && errno != EINTR)
        pyfence_os_nap(pyfence_shorter(ns, backoff_ns));
}

bool pyfence_os_wake(const void *word, unsigned size, bool all)
{
    (void)size;
    return syscall(SYS_futex, word, FUTEX_WAKE, all ? INT_MAX : 1, NULL, NULL, 0) > 0;
}

#endif
