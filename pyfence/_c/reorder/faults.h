/* The handler of SIGSEGV, through which every followed access passes. */
#ifndef PYFENCE_REORDER_FAULTS_H
#define PYFENCE_REORDER_FAULTS_H

#include <stdbool.h>
#include <stdint.h>

/* How many accesses have been followed. */
extern uint64_t faults_followed;

/* `interpreter` is an address in Python's own code, and `modules` the folder of its extensions. */
void faults_set_up(void *interpreter, const char *modules);

/* Whether the address is in the interpreter, one of its extensions, or numpy. */
bool faults_is_plain(const void *address);

/* Puts the handler in front of whichever there is now, and lets this thread have the signal. */
void faults_claim(void);

#endif
