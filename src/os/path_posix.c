#include "system.h"

#include "path.h"

#if PYFENCE_HAS_SEGMENTS

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "posix.h"

const char *pyfence_path_default_base(void)
{
    struct stat status;

    return stat("/dev/shm", &status) == 0 && S_ISDIR(status.st_mode) ? "/dev/shm" : "/tmp";
}

int pyfence_path_absolute(const char *path, char *absolute, uint64_t room)
{
    size_t used = 0, length = strlen(path);

    if (path[0] != '/') {
        if (!getcwd(absolute, (size_t)room))
            return -1;
        used = strlen(absolute);
        absolute[used++] = '/';
    }
    if (used + length >= room)
        return errno = ENAMETOOLONG, -1;
    memcpy(absolute + used, path, length + 1);
    return 0;
}

int pyfence_path_stat(const char *path, pyfence_file_status *status)
{
    struct stat found;

    return lstat(path, &found) == 0 ? pyfence_status_from(&found, status) : -1;
}

int pyfence_path_make_private_folder(const char *path)
{
    return mkdir(path, 0700);
}

int pyfence_path_link(const char *from, const char *to)
{
    return link(from, to);
}

int pyfence_path_rename(const char *from, const char *to)
{
    return rename(from, to);
}

int pyfence_path_remove(const char *path)
{
    return unlink(path);
}

void pyfence_path_list(const char *folder, void (*visit)(void *context, const char *name),
                       void *context)
{
    DIR *opened = opendir(folder);
    struct dirent *entry;

    if (!opened)
        return;
    while ((entry = readdir(opened)))
        visit(context, entry->d_name);
    closedir(opened);
}

#endif
