/* A `with` block and the views of its message, which go from thread to thread. */
#include "free_threaded.h"

#define PyObject_Free(object) (void)(object)

#include "direct/views.c"

static void unpin(void *pin)
{
    (void)pin;
}

static int publish(Handle *handle, void *pin, uint64_t size, bool viewed)
{
    (void)handle, (void)pin, (void)size;
    REQUIRE(!viewed);
    return PYFENCE_OK;
}

static Owner owner = {.unpin = unpin};
static Block block = {.lender = {.finish = publish}, .owner = &owner};

static void drop(void)
{
    drop_hold((PyObject *)&owner);
}

static void send(void)
{
    REQUIRE(finish(&block, 0));
}

static void use_the_block(void)
{
    REQUIRE(claim(&block, CLOSED, ""));
    end_claim(&block, CLOSED);
}

void scenarios(void)
{
    owner.holds = 2;
    scenario_in_turn(drop, drop);
    owner.holds = 2;
    scenario_in_turn(drop, send);
    scenario_in_turn(use_the_block, use_the_block);
}
