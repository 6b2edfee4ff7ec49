/* Folders and the names in them. Those that return an int give 0, or -1 with errno set. */
#ifndef PYFENCE_OS_PATH_H
#define PYFENCE_OS_PATH_H

#include "file.h"

/* Where shared memory goes by default. */
const char *pyfence_path_default_base(void);

int pyfence_path_absolute(const char *path, char *absolute, uint64_t room);
int pyfence_path_stat(const char *path, pyfence_file_status *status); /* of a link itself */
int pyfence_path_make_private_folder(const char *path);

/* Only rename replaces what is there. */
int pyfence_path_link(const char *from, const char *to);
int pyfence_path_rename(const char *from, const char *to);
int pyfence_path_remove(const char *path);

void pyfence_path_list(const char *folder, void (*visit)(void *context, const char *name),
                       void *context);

#endif
