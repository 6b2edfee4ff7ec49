#include "system.h"

#include "memory.h"

#ifdef __linux__

#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define UNKNOWN UINT64_MAX

enum { TEXT = 8192, MOST_SPARED = 64 << 20 };

/* Faulting in small pages costs more than copying into them. */
void pyfence_os_expect_filling(void *memory, uint64_t size)
{
    const uintptr_t huge = 2 << 20;
    uintptr_t skipped = -(uintptr_t)memory % huge;

    if (size >= PYFENCE_WORTH_HUGE_PAGES)
        madvise((char *)memory + skipped, (size_t)(size - skipped) / huge * huge, MADV_HUGEPAGE);
}

/* Leaves the text empty if it cannot be read. */
static void read_text(const char *stem, const char *suffix, char text[TEXT])
{
    ssize_t length = 0;
    char path[1024];
    int file;

    if ((size_t)snprintf(path, sizeof path, "%s%s", stem, suffix) < sizeof path &&
        (file = open(path, O_RDONLY | O_CLOEXEC)) >= 0) {
        length = read(file, text, TEXT - 1);
        close(file);
    }
    text[length > 0 ? length : 0] = '\0';
}

/* Anything past 2^50 is some kernel's way to say "no limit". */
static uint64_t number_at(const char *text)
{
    uint64_t number;

    text += strspn(text, " \t");
    if (*text < '0' || *text > '9' || (number = strtoull(text, NULL, 10)) >> 50)
        return UNKNOWN;
    return number;
}

/* The number on the line that starts with `key`. */
static uint64_t field(const char *text, const char *key, uint64_t otherwise)
{
    for (const char *at = text; (at = strstr(at, key)); at++)
        if ((at == text || at[-1] == '\n') && number_at(at + strlen(key)) != UNKNOWN)
            return number_at(at + strlen(key));
    return otherwise;
}

static uint64_t file_number(const char *stem, const char *suffix)
{
    char text[TEXT];

    read_text(stem, suffix, text);
    return number_at(text);
}

static uint64_t less(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* A little is spared, for the process to get its error and act on it. */
static uint64_t left_of(uint64_t total, uint64_t in_use, uint64_t swap)
{
    return less(less(total, in_use) + swap, least(total / 32, MOST_SPARED));
}

/* MemAvailable leaves out caches that the kernel does give up, such as ZFS's. So only what is
 * certain to stay counts as used. */
static uint64_t machine_left(uint64_t *swap)
{
    static const char *const staying[] = {
        "AnonPages:", "Shmem:", "Hugetlb:", "PageTables:", "KernelStack:"};
    uint64_t total, in_use = 0;
    char text[TEXT];

    read_text("/proc/meminfo", "", text);
    *swap = 1024 * field(text, "SwapFree:", 0);
    if (!(total = field(text, "MemTotal:", 0)))
        return UNKNOWN;
    for (size_t i = 0; i < sizeof staying / sizeof *staying; i++)
        in_use += field(text, staying[i], 0);
    if (in_use > total)
        return UNKNOWN;
    in_use = least(in_use, less(total, field(text, "MemAvailable:", 0)));
    return left_of(1024 * total, 1024 * in_use, *swap);
}

typedef struct {
    const char *line, *root, *limit, *anonymous, *shared;
} hierarchy;

static const hierarchy hierarchies[] = {
    {"0::", "/sys/fs/cgroup", "/memory.max", "anon ", "shmem "},
    {":memory:", "/sys/fs/cgroup/memory", "/memory.limit_in_bytes", "total_rss ", "total_shmem "},
};

static uint64_t group_left(const hierarchy *it, const char *folder, uint64_t swap)
{
    uint64_t limit = file_number(folder, it->limit), most_swap, in_use;
    char text[TEXT];

    if (limit == UNKNOWN || limit == 0)
        return UNKNOWN;
    if ((most_swap = file_number(folder, "/memory.swap.max")) != UNKNOWN) {
        uint64_t swapped = file_number(folder, "/memory.swap.current");

        swap = least(swap, less(most_swap, swapped == UNKNOWN ? 0 : swapped));
    }
    read_text(folder, "/memory.stat", text);
    in_use = field(text, it->anonymous, 0) + field(text, it->shared, 0);
    return left_of(limit, in_use > limit ? 0 : in_use, swap);
}

/* The tightest of this process's control group and those above it. */
static uint64_t groups_left(const hierarchy *it, const char *groups, uint64_t swap)
{
    const char *line = strstr(groups, it->line);
    uint64_t left = UNKNOWN;
    char folder[960];

    if (!line)
        return UNKNOWN;
    line += strlen(it->line);
    snprintf(folder, sizeof folder, "%s%.*s", it->root, (int)strcspn(line, "\n"), line);
    for (; strlen(folder) >= strlen(it->root); *strrchr(folder, '/') = '\0')
        left = least(left, group_left(it, folder, swap));
    return left;
}

uint64_t pyfence_os_memory_left(void)
{
    uint64_t swap, left = machine_left(&swap);
    char groups[TEXT];

    read_text("/proc/self/cgroup", "", groups);
    for (size_t i = 0; i < sizeof hierarchies / sizeof *hierarchies; i++)
        left = least(left, groups_left(&hierarchies[i], groups, swap));
    return left;
}

#endif
