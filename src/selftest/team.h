/* Several threads of a workload that run the same function. */
#ifndef PYFENCE_SELFTEST_TEAM_H
#define PYFENCE_SELFTEST_TEAM_H

#include <stddef.h>

#include "../os/thread.h"
#include "../status.h"
#include "workload.h"

enum { PYFENCE_TEAM_MOST = 8 };

/* Room for a barrier or a signal. 32-bit x86 would not align a uint64_t member for one. */
enum { PYFENCE_ROOM = 128 };
typedef struct {
    char bytes[PYFENCE_ROOM + 8];
} pyfence_room;

static inline void *pyfence_room_start(pyfence_room *room)
{
    return room->bytes + (8 - (uintptr_t)room->bytes % 8);
}

typedef struct {
    void (*work)(void *context, unsigned rank);
    void *context;
    unsigned rank;
    pyfence_thread *thread;
} pyfence_team_member;

static inline void pyfence_team_enter(void *context)
{
    pyfence_team_member *member = context;

    member->work(member->context, member->rank);
}

/* Runs `work` for each rank below `size`, and joins them. `rescue` must free those who wait. */
static inline void pyfence_team_run(pyfence_stress *stress, unsigned size,
                                    void (*work)(void *context, unsigned rank),
                                    pyfence_stress_rescue rescue, void *context)
{
    pyfence_team_member members[PYFENCE_TEAM_MOST];
    unsigned started = 0;

    pyfence_stress_on_failure(stress, rescue, context);
    for (; started < size; started++) {
        members[started] = (pyfence_team_member){work, context, started, NULL};
        members[started].thread = pyfence_thread_start(pyfence_team_enter, &members[started]);
        if (!members[started].thread) {
            pyfence_stress_fail(stress, "the system refused a thread");
            break;
        }
    }
    while (started > 0)
        pyfence_thread_join(members[--started].thread);
    pyfence_stress_on_failure(stress, NULL, NULL);
}

/* Fails the run unless `status` is PYFENCE_OK, and says whether it was. */
static inline bool pyfence_team_ok(pyfence_stress *stress, int status, const char *call)
{
    if (status != PYFENCE_OK)
        pyfence_stress_fail(stress, "%s\ncall       %s", pyfence_status_text(status), call);
    return status == PYFENCE_OK;
}

#endif
