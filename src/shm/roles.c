#include "roles.h"

#include "error.h"
#include "members.h"
#include "recovery.h"

static uint64_t state_of(uint64_t word)
{
    return word % PYFENCE_ROLE_STATES;
}

static uint64_t user_of(uint64_t word)
{
    return word / PYFENCE_ROLE_STATES;
}

static bool is_open(uint64_t word)
{
    return state_of(word) == PYFENCE_ROLE_OPEN || state_of(word) == PYFENCE_ROLE_LEFT;
}

static uint64_t keeping_byte(uint64_t number)
{
    return PYFENCE_BYTE_ROLES + 2 * number;
}

static uint64_t leaving_byte(uint64_t number)
{
    return keeping_byte(number) + 1;
}

static bool is_kept(const pyfence_region *region, uint64_t number)
{
    return pyfence_file_locked(region->file, keeping_byte(number), 1);
}

uint64_t pyfence_role_status(const pyfence_region *region, uint64_t *word, uint64_t number,
                             bool exclusive)
{
    for (;;) {
        uint64_t seen = pyfence_load(word), next;
        bool left = state_of(seen) == PYFENCE_ROLE_LEFT;

        if (!is_open(seen))
            return seen < PYFENCE_ROLE_DIED ? seen : PYFENCE_ROLE_DIED;
        if (pyfence_member_alive(region, user_of(seen)))
            return PYFENCE_ROLE_OPEN;
        if (exclusive && user_of(seen) && !left)
            next = PYFENCE_ROLE_DIED;
        else if (pyfence_file_locked(region->file, keeping_byte(number), 2))
            return PYFENCE_ROLE_OPEN;
        else
            next = left ? PYFENCE_ROLE_CLOSED : PYFENCE_ROLE_DIED;
        pyfence_swap(word, seen, next);
    }
}

static uint64_t used_by_us(const pyfence_region *region)
{
    return region->member * PYFENCE_ROLE_STATES +
           (pyfence_process.exiting ? PYFENCE_ROLE_LEFT : PYFENCE_ROLE_OPEN);
}

static bool is_ours(const pyfence_region *region, uint64_t word)
{
    return region->member && is_open(word) && user_of(word) == region->member;
}

static int keep(pyfence_segment *handle)
{
    pyfence_role *role = &handle->role;
    uint64_t byte =
        pyfence_process.exiting ? leaving_byte(role->number) : keeping_byte(role->number);
    int status =
        role->keeps ? PYFENCE_OK : pyfence_region_lock(handle->region, byte, PYFENCE_SHARED);

    role->keeps = status == PYFENCE_OK;
    role->shared = true;
    return status;
}

static bool another_handle_keeps(const pyfence_segment *handle)
{
    for (const pyfence_segment *each = handle->region->handles; each; each = each->next)
        if (each != handle && each->role.keeps && each->role.number == handle->role.number)
            return true;
    return false;
}

/* Moves the lock to the leaving byte, and says in the word that this holder was not killed.
 *
 * Each holder unlocks before it looks for the others' locks, so of those that leave together at
 * least one finds that it is the last.
 */
static void step_back(pyfence_segment *handle, bool unlock)
{
    pyfence_region *region = handle->region;
    pyfence_role *role = &handle->role;
    uint64_t seen;

    pyfence_region_lock(region, leaving_byte(role->number), PYFENCE_SHARED);
    pyfence_segment_close_keeper(handle);
    if (unlock)
        pyfence_region_lock(region, keeping_byte(role->number), PYFENCE_UNLOCK);
    while (is_ours(region, seen = pyfence_load(role->word)))
        if (pyfence_swap(role->word, seen, role->exclusive ? PYFENCE_ROLE_OPEN : PYFENCE_ROLE_LEFT))
            break;
    if (pyfence_load(role->word) == PYFENCE_ROLE_OPEN && !is_kept(region, role->number))
        pyfence_swap(role->word, PYFENCE_ROLE_OPEN, PYFENCE_ROLE_LEFT);
}

static void let_go(pyfence_segment *handle)
{
    bool last = !another_handle_keeps(handle);

    step_back(handle, last);
    handle->role.keeps = false;
    if (last)
        pyfence_region_lock(handle->region, leaving_byte(handle->role.number), PYFENCE_UNLOCK);
}

/* A forked reader must not keep the writer, or the other readers, of its broadcast open. */
static void let_go_of_inherited(pyfence_segment *handle)
{
    for (pyfence_segment *each = handle->region->handles; each; each = each->next) {
        const pyfence_role *role = &each->role;

        if (role->exclusive && role->keeps && role->inherited && !role->used && !role->handed_on &&
            role->number != handle->role.number)
            let_go(each);
    }
}

int pyfence_role_claim(pyfence_segment *handle)
{
    int status = pyfence_region_register(handle->region);

    if (status == PYFENCE_OK &&
        !pyfence_swap(handle->role.word, PYFENCE_ROLE_VACANT, used_by_us(handle->region)))
        status = PYFENCE_REFUSED;
    if (status == PYFENCE_OK)
        let_go_of_inherited(handle);
    else
        handle->role.word = NULL;
    return status;
}

int pyfence_role_adopt(pyfence_segment *handle)
{
    int status = keep(handle);

    handle->role.handed_on = true;
    if (status == PYFENCE_OK)
        pyfence_segment_close_keeper(handle);
    return status;
}

int pyfence_role_use(pyfence_segment *handle)
{
    pyfence_role *role = &handle->role;
    uint64_t seen;

    if (!role->word) {
        if (role->number)
            let_go_of_inherited(handle);
        return PYFENCE_OK;
    }
    do {
        seen = pyfence_load(role->word);
        if (!is_open(seen))
            return role->exclusive ? PYFENCE_STATE : PYFENCE_OK;
    } while (!(role->used && user_of(seen)) &&
             !pyfence_swap(role->word, seen, used_by_us(handle->region)));
    if (!role->used)
        let_go_of_inherited(handle);
    role->used = true;
    return PYFENCE_OK;
}

/* The copy may outlive this process, so the role is left to whichever of them uses it next. */
int pyfence_role_share(pyfence_segment *handle, int theirs)
{
    pyfence_role *role = &handle->role;
    int status = keep(handle);
    uint64_t seen;

    if (status != PYFENCE_OK)
        return status;
    if (pyfence_file_lock(theirs, keeping_byte(role->number), PYFENCE_SHARED) != 0)
        return pyfence_fail_to("lock the shared memory");
    seen = pyfence_load(role->word);
    if ((role->exclusive || !role->used) && is_ours(handle->region, seen)) {
        pyfence_swap(role->word, seen, PYFENCE_ROLE_OPEN);
        pyfence_word_set(&handle->ready, 0);
    }
    return PYFENCE_OK;
}

static bool child_keeps(const pyfence_role *role)
{
    return role->used ? role->plan != PYFENCE_PLAN_WITHHOLD : role->keeps || !role->shared;
}

void pyfence_role_before_fork(pyfence_segment *handle)
{
    pyfence_role *role = &handle->role;

    role->handed_on |= role->plan >= PYFENCE_PLAN_OFFER;
    if (child_keeps(role))
        pyfence_role_share(handle, handle->region->child_locks);
    else if (role->used)
        keep(handle); /* should the child use it after all, it comes back */
}

void pyfence_role_in_child(pyfence_segment *handle)
{
    pyfence_role *role = &handle->role;

    role->keeps = child_keeps(role) && role->keeps;
    if (!role->keeps)
        pyfence_segment_close_keeper(handle);
    role->handed_on = role->plan == PYFENCE_PLAN_GIVE;
    role->shared = role->inherited = true;
    role->used = false;
}

void pyfence_role_keep_again(pyfence_segment *handle)
{
    handle->role.keeps = false;
    keep(handle);
}

void pyfence_role_exiting(pyfence_segment *handle)
{
    pyfence_role *role = &handle->role;

    if (role->keeps || is_ours(handle->region, pyfence_load(role->word))) {
        step_back(handle, true);
        role->keeps = true;
    }
}

void pyfence_role_leave(pyfence_segment *handle, bool for_good)
{
    pyfence_role *role = &handle->role;
    uint64_t seen = pyfence_load(role->word);
    bool ours = is_ours(handle->region, seen);

    if (!role->shared ||
        (for_good && role->exclusive && role->used && !role->handed_on && !role->inherited))
        if (ours || (is_open(seen) && !user_of(seen)))
            pyfence_swap(role->word, seen, PYFENCE_ROLE_CLOSED);
    if (role->keeps || (ours && role->shared))
        let_go(handle);
    role->word = NULL;
}
