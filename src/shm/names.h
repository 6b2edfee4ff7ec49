/* The folder of named objects.
 *
 * Each holder of a name shares a lock on one byte of its file. So whoever can lock that byte
 * exclusively knows that the object is dead, and nobody else ever removes a file.
 */
#ifndef PYFENCE_SHM_NAMES_H
#define PYFENCE_SHM_NAMES_H

#include "../os/file.h"
#include "segment_calls.h"

#define PYFENCE_ANONYMOUS "anonymous:"

/* The bytes of a file that are locked. That has nothing to do with what they hold. */
enum {
    PYFENCE_BYTE_NAME = 0,     /* each holder of the name */
    PYFENCE_BYTE_TAKEOVER = 1, /* one who is putting another file in its place */
    PYFENCE_BYTE_ROLES = 2,    /* two for each role */
    PYFENCE_BYTE_MEMBERS = 4096
};

typedef char pyfence_path[PYFENCE_LONGEST_PATH];

bool pyfence_name_is_valid(pyfence_name name);
bool pyfence_name_is_invented(pyfence_name name);

/* Fills `text`, which has room for any name. */
pyfence_name pyfence_name_invent(char *text);

/* A descriptor of the memory that has this invented name and no file, or -1. */
int pyfence_name_create_anonymous(pyfence_name name);
int pyfence_name_find_anonymous(pyfence_name name);

/* Where the file of a name is. With `make`, the folder is made if need be. */
int pyfence_names_path(pyfence_name name, bool make, pyfence_path path);

/* A path beside `path` that no name leads to. */
void pyfence_names_draft_path(const char *path, pyfence_path draft);

/* The path of one of the two FIFOs that may go with a file, and are removed with it. */
void pyfence_names_fifo_path(const char *path, uint64_t inode, uint64_t number, pyfence_path fifo);
void pyfence_names_remove_fifos(const char *path, uint64_t inode);

bool pyfence_names_lead_to(const char *path, const pyfence_file_status *file);

/* Removes the files of dead objects. Unless it is `urgent`, only if it has lately had a small share
 * of the time. */
void pyfence_names_sweep(bool urgent);

#endif
