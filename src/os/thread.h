/* Native threads. They take no signals, so Ctrl-C always reaches the program's own threads. */
#ifndef PYFENCE_OS_THREAD_H
#define PYFENCE_OS_THREAD_H

typedef struct pyfence_thread pyfence_thread;

/* NULL if the system refuses. */
pyfence_thread *pyfence_thread_start(void (*run)(void *context), void *context);

/* Waits for the thread to end, and frees it. */
void pyfence_thread_join(pyfence_thread *thread);

/* Frees a thread that a fork has left behind in the parent. */
void pyfence_thread_forget(pyfence_thread *thread);

#endif
