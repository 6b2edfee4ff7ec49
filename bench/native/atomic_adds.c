/* The loop that add_at is measured against. */
#include <stdint.h>

void add_each(int64_t *items, const int64_t *indexes, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++)
        __atomic_fetch_add(&items[indexes[i]], 1, __ATOMIC_SEQ_CST);
}
