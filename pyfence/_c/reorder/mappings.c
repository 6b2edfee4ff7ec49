#define _GNU_SOURCE
#include "mappings.h"

#include <sys/mman.h>

enum { MOST = 4096, WINDOW = 64 << 10, SLOW_NS = 20000 };

size_t mappings_count;
static mapping all[MOST];
static size_t opens, left_alone;
static bool opened_for_step;

static bool open_part(mapping *it, size_t from, size_t to)
{
    if (it->open_from == it->open_to)
        it->opened = now_ns();
    it->open_from = from;
    it->open_to = to;
    return mprotect((char *)it->start + from, to - from, PROT_READ | it->writable * PROT_WRITE) ==
           0;
}

/* mprotect visits each page that was ever touched. If that takes longer than the pages were in
 * use, mapping them anew makes the next time cheap. */
static void close_part(mapping *it)
{
    char *start = (char *)it->start + it->open_from;
    size_t size = it->open_to - it->open_from;
    uint64_t began, took;

    if (!size || it->left_alone)
        return;
    began = now_ns();
    mprotect(start, size, PROT_NONE);
    took = now_ns() - began;
    if (size > 16 * WINDOW && took > SLOW_NS && 4 * took > began - it->opened) {
        mremap(it->alias + it->open_from, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED, start);
        mprotect(start, size, PROT_NONE);
    }
    it->open_from = it->open_to = 0;
}

bool mappings_add(const mapping *new)
{
    mapping *it = mappings_find(new->start);

    if (!it) {
        void *alias = mappings_count < MOST
                          ? mremap((void *)new->start, 0, new->size, MREMAP_MAYMOVE)
                          : MAP_FAILED;

        if (alias == MAP_FAILED)
            return false;
        *(it = &all[mappings_count++]) = *new;
        it->alias = alias;
        it->open_to = it->size;
        if (!opens)
            close_part(it);
    }
    it->users++;
    return true;
}

void mappings_remove(uintptr_t start)
{
    mapping *it = mappings_find(start);

    if (!it || --it->users)
        return;
    open_part(it, 0, it->size);
    munmap(it->alias, it->size);
    left_alone -= it->left_alone;
    *it = all[--mappings_count];
}

mapping *mappings_find(uintptr_t address)
{
    for (mapping *it = all; it < all + mappings_count; it++)
        if (address - it->start < it->size)
            return it;
    return NULL;
}

place mapping_place(const mapping *it, uintptr_t word)
{
    size_t offset = word - it->start;

    return (place){(uint64_t *)(it->alias + offset), it->file, it->offset + offset};
}

void mappings_set_opens(size_t count)
{
    for (mapping *it = all; !count != !opens && it < all + mappings_count; it++)
        if (count)
            open_part(it, 0, it->size);
        else
            close_part(it);
    opens = count;
}

void mappings_open(void)
{
    mappings_set_opens(opens + 1);
}

void mappings_close(void)
{
    mappings_set_opens(opens - 1);
}

void mapping_open_for_step(mapping *it, uintptr_t address)
{
    size_t from = (address - it->start) / WINDOW * WINDOW, to = from + WINDOW;
    size_t more = it->open_to - it->open_from;

    if (opens)
        return;
    if (more) {
        from = from >= it->open_from ? it->open_from : from > more ? from - more : 0;
        to = to <= it->open_to ? it->open_to : to + more;
    }
    opened_for_step = true;
    weak_unfollowed();
    if (!open_part(it, from, to < it->size ? to : it->size))
        mapping_leave_alone(it); /* the process has too many mappings to split one */
}

void mappings_end_step(void)
{
    if (!opened_for_step)
        return;
    opened_for_step = false;
    for (mapping *it = all; !opens && it < all + mappings_count; it++)
        close_part(it);
    weak_unfollowed();
}

void mapping_leave_alone(mapping *it)
{
    open_part(it, 0, it->size);
    left_alone += !it->left_alone;
    it->left_alone = true;
    weak_board->texts[it->notice].is_notice = true;
}

bool mappings_open_for_now(void)
{
    return opens || opened_for_step;
}

bool mappings_any_open(void)
{
    return mappings_open_for_now() || left_alone;
}
