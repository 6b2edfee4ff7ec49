#define _GNU_SOURCE
#include "board.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

board *board_open(const char *path)
{
    int file = open(path, O_RDWR | O_CLOEXEC);
    void *memory = MAP_FAILED;

    if (file < 0)
        return NULL;
    if (ftruncate(file, sizeof(board)) == 0)
        memory = mmap(NULL, sizeof(board), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return memory == MAP_FAILED ? NULL : memory;
}

void board_close(board *it)
{
    munmap(it, sizeof *it);
}

uint32_t board_text(board *it, const char *chars)
{
    size_t length = strlen(chars), room = sizeof it->texts->chars - 1;
    uint64_t hash = 0;

    for (size_t i = 0; i < length; i++)
        hash = mix(hash, (unsigned char)chars[i]);
    for (int tries = 0; tries < 64; tries++) {
        uint32_t number = 1 + mix(hash, tries) % (TEXTS - 1);
        uint64_t found = __sync_val_compare_and_swap(&it->texts[number].hash, 0, hash | 1);

        if (!found) /* of a long path, the end says most */
            strcpy(it->texts[number].chars, chars + (length > room ? length - room : 0));
        if (!found || found == (hash | 1))
            return number;
    }
    return 0;
}

/* Two processes may write one entry at once, which can only blur the report. */
void board_count_miss(board *it, const miss *new)
{
    uint64_t key = mix(mix(mix(new->stored.file, new->stored.line), new->cause),
                       mix(new->loaded.file, new->loaded.line));
    miss *entry = &it->misses[key % MISSES];
    uint64_t count;

    for (uint64_t next = 1; next < 16 && entry->count && entry->key != key; next++)
        entry = &it->misses[(key + next) % MISSES];
    count = entry->key == key ? entry->count : 0;
    *entry = *new;
    entry->key = key;
    entry->count = count + 1;
}

uint64_t now_ns(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}
