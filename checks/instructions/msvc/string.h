/* Stands in for Microsoft's header, as far as the public headers use it. */
#include <stddef.h>

void *memcpy(void *to, const void *from, size_t size);
