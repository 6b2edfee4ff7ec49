#define _GNU_SOURCE
#include "faults.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <string.h>

#include "threads.h"
#include "x86.h"

/* On x86 an acquire or a release is an ordinary move. So only code that is known to mean no
 * ordering by its accesses can be followed: that of Python and numpy, and memcpy and its kin when
 * they call it. */
enum code { FOREIGN = 1, PLAIN, C_LIBRARY };

uint64_t faults_followed;
static Dl_info python, c_library;
static char *modules_folder;
static struct sigaction previous;
static struct {
    uintptr_t address;
    unsigned times;
} stray;

void faults_set_up(void *interpreter, const char *modules)
{
    dladdr(interpreter, &python);
    dladdr(dlsym(RTLD_DEFAULT, "getppid"), &c_library);
    modules_folder = strdup(modules);
    x86_set_up();
}

static enum code code_at(uintptr_t address)
{
    static uintptr_t cache[256]; /* a page's address, plus the answer */
    uintptr_t page = address & ~(uintptr_t)4095, *entry = &cache[page / 4096 % 256];
    uintptr_t found = __atomic_load_n(entry, __ATOMIC_RELAXED);
    enum code code = FOREIGN;
    Dl_info in;

    if (found && found - page < 4096)
        return found - page;
    if (dladdr((void *)address, &in)) {
        if (in.dli_fbase == c_library.dli_fbase)
            code = C_LIBRARY;
        else if (in.dli_fbase == python.dli_fbase || strstr(in.dli_fname, "/numpy/") ||
                 strstr(in.dli_fname, modules_folder) == in.dli_fname)
            code = PLAIN;
    }
    __atomic_store_n(entry, page + code, __ATOMIC_RELAXED);
    return code;
}

bool faults_is_plain(const void *address)
{
    return code_at((uintptr_t)address) == PLAIN;
}

static bool is_plain(const ucontext_t *context)
{
    const greg_t *registers = context->uc_mcontext.gregs;
    enum code code = code_at((uintptr_t)registers[REG_RIP]);

    if (code == C_LIBRARY) /* memcpy has no frame, so its return address is on top */
        code = code_at(*(const uintptr_t *)registers[REG_RSP]);
    return code == PLAIN;
}

/* The mapping that has all of these bytes, if it allows the access. */
static const mapping *holding(uintptr_t address, size_t size, bool write)
{
    const mapping *it = mappings_find(address);

    return it && address + size <= it->start + it->size && (it->writable || !write) ? it : NULL;
}

static bool copy(thread *self, instruction *it)
{
    const mapping *from = holding(it->source, it->size, false);
    const mapping *to = holding(it->address, it->size, true);

    /* Memory outside the mappings is touched here, so it must be in the page that the CPU began. */
    if ((!from && (mappings_find(it->source) || it->source % 4096 + it->size > 4096)) ||
        (!to && (mappings_find(it->address) || it->address % 4096 + it->size > 4096)))
        return false;
    if (from)
        step_load(from, it->source, it->bytes, it->size, false, self->at);
    else
        memcpy(it->bytes, (void *)it->source, it->size);
    if (to)
        step_store(to, it->address, it->bytes, it->size, self->at);
    else
        memcpy((void *)it->address, it->bytes, it->size);
    return true;
}

static uint64_t update(thread *self, const mapping *in, const instruction *it)
{
    unsigned shift = 8 * (it->address % 8);
    uint64_t operand, mask = UINT64_MAX >> (64 - 8 * it->size) << shift;

    memcpy(&operand, it->bytes, 8);
    step_commit();
    return weak_update(mapping_place(in, it->address - it->address % 8), it->how, operand << shift,
                       it->expected << shift, mask, self->at) >>
           shift;
}

static bool follow(thread *self, ucontext_t *context, uintptr_t fault)
{
    const mapping *in;
    instruction it;

    /* An access to an open page would not see the stores that the step keeps. */
    if (!step_has_room() || mappings_open_for_now() || !x86_decode(context, fault, &it))
        return false;
    if (it.kind == COPY) {
        if (!copy(self, &it))
            return false;
        x86_finish_copy(context, &it);
    } else if (!(in = holding(it.address, it.size, it.kind != LOAD))) {
        return false;
    } else if (it.kind == LOAD) {
        step_load(in, it.address, it.bytes, it.size, self->atomic == ATOMIC_WRITE, self->at);
        x86_finish_load(context, &it, self->detour);
    } else if (it.kind == STORE) {
        step_store(in, it.address, it.bytes, it.size, self->at);
        x86_finish_store(context, &it);
    } else if (self->atomic && it.address % it.size == 0) {
        x86_finish_update(context, &it, update(self, in, &it));
    } else {
        return false;
    }
    faults_followed++;
    return true;
}

/* Returns whether the fault was for a closed mapping. */
static bool handle(ucontext_t *context, uintptr_t fault)
{
    thread *self = thread_known();
    bool plain = self && (self->atomic || is_plain(context)); /* dladdr takes a lock of its own */
    bool write = context->uc_mcontext.gregs[REG_ERR] & 2, ours;
    mapping *in;

    threads_lock();
    in = mappings_find(fault);
    if (!(ours = in && (in->writable || !write))) {
        step_commit(); /* the process may be about to crash */
    } else if (in->left_alone) {
        /* another thread has just opened it */
    } else if (!self) {
        step_commit();
        mapping_leave_alone(in);
        weak_flush();
    } else if (!plain || self->mode != FOLLOWED) {
        thread_switch_locked(self, OPAQUE);
    } else {
        thread_take_turn(self);
        if (!follow(self, context, fault)) {
            step_commit();
            mapping_open_for_step(in, fault);
        }
    }
    threads_unlock();
    return ours;
}

/* A fault of the program's own goes to the handler that it would have had. */
static void pass_on(int number, siginfo_t *info, void *context)
{
    bool sent = info->si_code <= 0;
    uintptr_t address = (uintptr_t)info->si_addr;

    if (!sent && stray.address != address)
        stray.times = 0;
    stray.address = address;
    if (!stray.times++ && !sent)
        return; /* another thread may have just dropped the mapping, so try once more */

    /* faulthandler ends by sending the signal again, and once disabled it does nothing. */
    if (previous.sa_handler == SIG_DFL || previous.sa_handler == SIG_IGN ||
        stray.times > (sent ? 1 : 1000)) {
        signal(number, SIG_DFL);
        raise(number);
    } else if (previous.sa_flags & SA_SIGINFO) {
        previous.sa_sigaction(number, info, context);
    } else {
        previous.sa_handler(number);
    }
}

static void on_fault(int number, siginfo_t *info, void *context)
{
    int error = errno;

    if (info->si_code == SEGV_ACCERR && handle(context, (uintptr_t)info->si_addr))
        stray.times = 0;
    else
        pass_on(number, info, context);
    errno = error;
}

void faults_claim(void)
{
    struct sigaction ours = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK}, found;
    sigset_t signals;

    sigfillset(&ours.sa_mask);
    sigaction(SIGSEGV, &ours, &found);
    if (found.sa_sigaction != on_fault)
        previous = found;
    sigemptyset(&signals);
    sigaddset(&signals, SIGSEGV);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
}
