#include "system.h"

#include "memory.h"

#ifndef __linux__

void pyfence_os_expect_filling(void *memory, uint64_t size)
{
    (void)memory, (void)size;
}

uint64_t pyfence_os_memory_left(void)
{
    return UINT64_MAX;
}

#endif
