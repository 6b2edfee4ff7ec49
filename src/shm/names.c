#include "names.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../os/clock.h"
#include "../os/path.h"
#include "../os/process.h"
#include "digest.h"
#include "error.h"
#include "words.h"

#define HEX "0123456789abcdef"
#define PREFIX "pyfence-"

enum { DIGITS = 32, LONGEST_BASE = PYFENCE_LONGEST_PATH - 128, SWEEP_SHARE = 20 };

bool pyfence_name_is_valid(pyfence_name name)
{
    return name.text && name.length - 1 < PYFENCE_LONGEST_NAME;
}

bool pyfence_name_is_invented(pyfence_name name)
{
    const size_t length = strlen(PYFENCE_ANONYMOUS);

    return name.length >= length && memcmp(name.text, PYFENCE_ANONYMOUS, length) == 0;
}

pyfence_name pyfence_name_invent(char *text)
{
    pyfence_name name = {text, 0};

    name.length =
        (uint64_t)snprintf(text, PYFENCE_LONGEST_NAME, PYFENCE_ANONYMOUS "%" PRIu64 ":%016" PRIx64,
                           pyfence_os_process(), pyfence_os_unique());
    return name;
}

typedef char label[PYFENCE_LONGEST_NAME + sizeof PREFIX];

static const char *label_of(pyfence_name name, label text)
{
    snprintf(text, sizeof(label), PREFIX "%.*s", (int)name.length, name.text);
    return text;
}

int pyfence_name_create_anonymous(pyfence_name name)
{
    label text;

    return pyfence_file_create_anonymous(label_of(name, text));
}

int pyfence_name_find_anonymous(pyfence_name name)
{
    label text;
    const char *creator = label_of(name, text) + strlen(PREFIX PYFENCE_ANONYMOUS);

    if (!pyfence_name_is_invented(name) || memchr(name.text, 0, (size_t)name.length))
        return errno = ENOENT, -1;
    return pyfence_file_find_anonymous(text, strtoull(creator, NULL, 10));
}

static const char *chosen_base(void)
{
    const char *base = getenv("PYFENCE_DIR");

    return base && *base ? base : NULL;
}

static int find_base(pyfence_path base)
{
    const char *wanted = chosen_base() ? chosen_base() : pyfence_path_default_base();

    if (pyfence_path_absolute(wanted, base, LONGEST_BASE) != 0)
        return pyfence_fail_to("use the folder that PYFENCE_DIR names");
    return PYFENCE_OK;
}

static int no_folder(const char *base)
{
    int cause = errno;
    pyfence_file_status status;

    if (chosen_base() && (cause != ENOENT || pyfence_path_stat(base, &status) != 0))
        return pyfence_fail(cause,
                            "PYFENCE_DIR is '%.300s', which cannot be used (%s); make that folder, "
                            "or unset the variable",
                            chosen_base(), strerror(cause));
    if (cause != ENOENT)
        return pyfence_fail(cause, "%.300s cannot be used (%s); set PYFENCE_DIR to another place",
                            base, strerror(cause));
    return pyfence_fail(ENOENT, "no running process holds the name; create it first and keep it "
                                "open, or give attach a timeout");
}

static int find_folder(bool make, pyfence_path folder)
{
    pyfence_file_status status;
    pyfence_path base;

    if (find_base(base) != PYFENCE_OK)
        return PYFENCE_SYSTEM;
    snprintf(folder, sizeof base, "%.*s/" PREFIX "%" PRIu64, LONGEST_BASE, base, pyfence_os_user());
    if ((make && pyfence_path_make_private_folder(folder) != 0 && errno != EEXIST) ||
        pyfence_path_stat(folder, &status) != 0)
        return no_folder(base);
    if (!status.is_folder || !status.is_private || status.user != pyfence_os_user())
        return pyfence_fail(EACCES,
                            "%.300s is not a folder that only this user can enter; remove it, or "
                            "set PYFENCE_DIR to another place",
                            folder);
    return PYFENCE_OK;
}

int pyfence_names_folder(char *folder)
{
    return find_folder(false, folder);
}

static void append_digits(char *folder, const uint64_t digits[2])
{
    snprintf(folder + strlen(folder), DIGITS + 2, "/%016" PRIx64 "%016" PRIx64, digits[0],
             digits[1]);
}

/* A digest is the same on every file system, and cannot lead out of the folder. */
static void append_name(char *folder, pyfence_name name)
{
    uint64_t digest[2];

    pyfence_digest(name.text, (uint8_t)name.length, digest);
    append_digits(folder, digest);
}

int pyfence_names_path(pyfence_name name, bool make, pyfence_path path)
{
    int status = find_folder(make, path);

    if (status == PYFENCE_OK)
        append_name(path, name);
    return status;
}

void pyfence_names_draft_path(const char *path, pyfence_path draft)
{
    const uint64_t digits[2] = {pyfence_os_unique(), pyfence_os_unique()};

    snprintf(draft, sizeof(pyfence_path), "%.*s", (int)strlen(path) - DIGITS - 1, path);
    append_digits(draft, digits);
}

void pyfence_names_fifo_path(const char *path, uint64_t inode, uint64_t number, pyfence_path fifo)
{
    snprintf(fifo, sizeof(pyfence_path), "%.*s.%" PRIx64 ".%d", PYFENCE_LONGEST_PATH - 32, path,
             inode, number != 0);
}

void pyfence_names_remove_fifos(const char *path, uint64_t inode)
{
    pyfence_path fifo;

    for (uint64_t number = 0; number < 2; number++) {
        pyfence_names_fifo_path(path, inode, number, fifo);
        pyfence_path_remove(fifo);
    }
}

bool pyfence_names_lead_to(const char *path, const pyfence_file_status *file)
{
    pyfence_file_status found;

    return pyfence_path_stat(path, &found) == 0 && pyfence_file_same(&found, file);
}

bool pyfence_names_reclaim(const char *path)
{
    int cause = errno, file = pyfence_file_open(path);
    pyfence_file_status status;
    pyfence_path socket;
    bool dead = false;

    if (file >= 0 && pyfence_file_lock(file, PYFENCE_BYTE_NAME, PYFENCE_EXCLUSIVE) == 0) {
        dead = pyfence_file_stat(file, &status) == 0 && pyfence_names_lead_to(path, &status);
        if (dead) {
            pyfence_names_remove_fifos(path, status.inode);
            /* A pipe of layout version 1 has this beside it. */
            snprintf(socket, sizeof socket, "%.*s.socket", PYFENCE_LONGEST_PATH - 8, path);
            pyfence_path_remove(socket);
            pyfence_path_remove(path);
        }
        /* Closing is not enough if another thread has forked. */
        pyfence_file_lock(file, PYFENCE_BYTE_NAME, PYFENCE_UNLOCK);
    }
    pyfence_file_close(file);
    errno = cause;
    return dead;
}

static void sweep_entry(void *folder, const char *entry)
{
    pyfence_file_status status;
    pyfence_path path;
    uint64_t inode;
    char *end;

    if (strspn(entry, HEX) != DIGITS)
        return;
    snprintf(path, sizeof path, "%s/%.*s", (const char *)folder, DIGITS, entry);
    if (!entry[DIGITS]) {
        pyfence_names_reclaim(path);
    } else if (entry[DIGITS] == '.') {
        inode = strtoull(entry + DIGITS + 1, &end, 16);
        if (*end == '.' && (pyfence_path_stat(path, &status) != 0 || status.inode != inode))
            pyfence_names_remove_fifos(path, inode);
    }
}

void pyfence_names_sweep(bool urgent)
{
    static int64_t due;
    int64_t start = pyfence_os_now(), took;
    pyfence_path folder;

    if ((!urgent && start < pyfence_time(&due)) || find_folder(false, folder) != PYFENCE_OK)
        return;
    pyfence_path_list(folder, sweep_entry, folder);
    took = pyfence_shorter(pyfence_os_now() - start, PYFENCE_SECOND / SWEEP_SHARE);
    pyfence_time_set(&due, start + SWEEP_SHARE * took);
}

typedef struct {
    const char *base;
    pyfence_name name;
    uint64_t user;
    bool found, hidden;
} search;

static void search_entry(void *context, const char *entry)
{
    search *it = context;
    pyfence_file_status status;
    pyfence_path path;

    snprintf(path, sizeof path, "%.*s/%.32s", LONGEST_BASE, it->base, entry);
    if (it->found || strncmp(entry, PREFIX, strlen(PREFIX)) != 0 ||
        pyfence_path_stat(path, &status) != 0 || !status.is_folder ||
        status.user == pyfence_os_user())
        return;
    append_name(path, it->name);
    it->found = pyfence_path_stat(path, &status) == 0;
    if (it->found || errno == EACCES)
        it->user = status.user, it->hidden = !it->found;
}

int pyfence_segment_why_missing(pyfence_name name)
{
    pyfence_path base;
    pyfence_file_status status;
    search it = {base, {NULL, 0}, 0, false, false};

    if (!pyfence_name_is_valid(name))
        return PYFENCE_INVALID;
    if (find_base(base) != PYFENCE_OK)
        return PYFENCE_SYSTEM;
    it.name = name;
    pyfence_path_list(base, search_entry, &it);
    if (it.found)
        return pyfence_fail(EACCES,
                            "the users differ: user %" PRIu64
                            " created it, and this process runs as user %" PRIu64
                            "; use one user on both sides",
                            it.user, pyfence_os_user());
    if (it.hidden)
        return pyfence_fail(ENOENT,
                            "no running process of user %" PRIu64
                            " holds the name; create it first and keep it open, or give attach a "
                            "timeout. If another user, such as %" PRIu64
                            ", created it, the users differ: use one on both sides",
                            pyfence_os_user(), it.user);
    if (pyfence_path_stat(base, &status) == 0)
        errno = ENOENT;
    return no_folder(base);
}
