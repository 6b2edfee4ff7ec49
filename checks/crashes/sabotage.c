/* Ways to break the library, each of which the check must notice. */
#include <string.h>

#include "../model_c/route.h"
#include "shm/region.h"
#include "world.h"

static bool is(const char *name)
{
    return strcmp(sabotage, name) == 0;
}

bool __real_pyfence_members_guard(const void *region, uint64_t number);
bool __wrap_pyfence_members_guard(const void *region, uint64_t number)
{
    return !is("no hazard pointers") && __real_pyfence_members_guard(region, number);
}

bool __real_pyfence_member_alive(const pyfence_region *region, uint64_t id);
bool __wrap_pyfence_member_alive(const pyfence_region *region, uint64_t id)
{
    if (is("the stopped are dead") && victim_is_stopped() && id != region->member)
        return false;
    return (is("the killed are alive") && id) || __real_pyfence_member_alive(region, id);
}

void pyfence_sleep_set_recheck(int64_t recheck_ns, int64_t backstop_ns);

void sabotage_sleeping(void)
{
    if (is("no backstop"))
        pyfence_sleep_set_recheck(INT64_MAX / 2, INT64_MAX / 2);
}
