#include "system.h"

#include "thread.h"

#include <stdbool.h>
#include <stdlib.h>

#ifdef _WIN32
#include <process.h>
#include <windows.h>
typedef HANDLE native_thread;
#else
#include <pthread.h>
#include <signal.h>
typedef pthread_t native_thread;
#endif

struct pyfence_thread {
    native_thread native;
    void (*run)(void *);
    void *context;
};

#ifdef _WIN32

static unsigned __stdcall enter(void *argument)
{
    pyfence_thread *thread = argument;

    thread->run(thread->context);
    return 0;
}

static bool start(pyfence_thread *thread)
{
    thread->native = (HANDLE)_beginthreadex(NULL, 0, enter, thread, 0, NULL);
    return thread->native != NULL;
}

static void join(pyfence_thread *thread)
{
    WaitForSingleObject(thread->native, INFINITE);
    CloseHandle(thread->native);
}

#else

static void *enter(void *argument)
{
    pyfence_thread *thread = argument;

    thread->run(thread->context);
    return NULL;
}

static bool start(pyfence_thread *thread)
{
    sigset_t all, previous;
    int error;

    sigfillset(&all);
    sigdelset(&all, SIGSEGV); /* a fault must still reach the program's crash handler */
    sigdelset(&all, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    error = pthread_create(&thread->native, NULL, enter, thread);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return error == 0;
}

static void join(pyfence_thread *thread)
{
    pthread_join(thread->native, NULL);
}

#endif

pyfence_thread *pyfence_thread_start(void (*run)(void *context), void *context)
{
    pyfence_thread *thread = malloc(sizeof *thread);

    if (!thread)
        return NULL;
    thread->run = run;
    thread->context = context;
    if (start(thread))
        return thread;
    free(thread);
    return NULL;
}

void pyfence_thread_join(pyfence_thread *thread)
{
    join(thread);
    free(thread);
}

void pyfence_thread_forget(pyfence_thread *thread)
{
    free(thread);
}
