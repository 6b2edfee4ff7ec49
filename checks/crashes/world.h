/* What the parts of the checker share. */
#ifndef WORLD_H
#define WORLD_H

#include <sys/types.h>

#include "faults.h"

enum { MOST_CHOICES = 1 << 14, MOST_FILES = 8, MOST_PAGES = 4096, PAGE = 4096 };
enum { NO_FAULT, STOP, KILL, KILL_REORDERED };
enum { WAITING = 1, STOPPED, RETURNED, KILLED };

/* One copy for all processes. It is zeroed before each run. */
extern struct world {
    int64_t now;
    int made, fault, victim;
    const void *place; /* in the code, of what the fault came before */
    char failure[400];

    int started;
    struct process {
        pid_t id;
        int state;
        int64_t until;
        uint64_t word; /* what it sleeps on, or 0 */
    } processes[MOST_PROCESSES];

    uint64_t most_pages; /* or 0 */
    struct file {
        dev_t device;
        ino_t inode;
        bool has_memory[MOST_PAGES];
    } files[MOST_FILES];
} *world;

/* What is broken on purpose, to show that the check can fail; or "". */
extern const char *sabotage;
void sabotage_sleeping(void);

void open_ledger(void); /* traffic.c */

/* processes.c. The victim comes here before each step. `changed` is whether the last one changed
 * anything. With `unmake`, that undoes the store before the last. */
void fault_point(const void *place, bool changed, void (*unmake)(void));
void run_as_first_process(void (*scenario)(void));

/* accesses.c. A step that nothing is moved across, such as a system call. */
void opaque_step(const void *place, bool changes);

/* files.c. The same number for a shared byte in every process, or 0 if it is not shared. It fails
 * if the bytes have no memory, since touching them could raise SIGBUS. */
uint64_t locate(const volatile void *address, uint64_t size);

#define CALLER __builtin_return_address(0)

#endif
