#include "attach.h"

#include <errno.h>
#include <string.h>

#include "../os/clock.h"
#include "../wait/spin.h"
#include "error.h"
#include "handles.h"
#include "lifetime.h"

static int read_header(int file, pyfence_file_header *header)
{
    pyfence_file_status status;

    if (pyfence_file_read(file, 0, header, sizeof *header) != 0 ||
        pyfence_file_stat(file, &status) != 0)
        return errno == ERANGE ? PYFENCE_CORRUPT : pyfence_fail_to("read the shared memory");
    if (memcmp(header->magic, PYFENCE_FILE_MAGIC, sizeof header->magic) != 0)
        return PYFENCE_CORRUPT;
    if (header->version != PYFENCE_FILE_VERSION)
        return PYFENCE_WRONG_VERSION;
    if (status.size <= PYFENCE_HEADER_SIZE ||
        header->size - 1 >= status.size - PYFENCE_HEADER_SIZE ||
        header->length > PYFENCE_LONGEST_NAME)
        return PYFENCE_CORRUPT;
    header->name[header->length] = '\0';
    return header->kind < PYFENCE_KINDS ? PYFENCE_OK : PYFENCE_WRONG_VERSION;
}

/* Owns `file`. */
static int open_file(pyfence_segment **segment, int file, const char *path, bool hold)
{
    pyfence_file_header header;
    pyfence_segment *opened;
    int status = pyfence_process_watch();

    if (status != PYFENCE_OK || (status = read_header(file, &header)) != PYFENCE_OK) {
        pyfence_file_close(file);
        return status;
    }
    if ((status = pyfence_handle_open(&opened, file, &header, path)) != PYFENCE_OK)
        return status;
    if ((hold && (status = pyfence_handle_hold_name(opened)) != PYFENCE_OK) ||
        (status = pyfence_handle_map(opened)) != PYFENCE_OK)
        pyfence_segment_close(opened);
    else
        *segment = opened;
    return status;
}

static int find_named(pyfence_segment **segment, pyfence_name name)
{
    pyfence_path path;
    int status = pyfence_names_path(name, false, path), file;

    if (status != PYFENCE_OK)
        return status;
    if ((file = pyfence_file_open(path)) < 0)
        return errno == ENOENT ? PYFENCE_NOT_FOUND : pyfence_fail_to("open the shared memory");
    if (pyfence_file_locked(file, PYFENCE_BYTE_NAME, 1))
        return open_file(segment, file, path, true);
    pyfence_file_close(file);
    pyfence_names_reclaim(path);
    return PYFENCE_NOT_FOUND;
}

int pyfence_segment_find(pyfence_segment **segment, pyfence_name name)
{
    int status = pyfence_name_is_valid(name) ? pyfence_process_watch() : PYFENCE_INVALID, file;

    if (status != PYFENCE_OK || (status = find_named(segment, name)) != PYFENCE_NOT_FOUND)
        return status;
    if ((file = pyfence_name_find_anonymous(name)) >= 0)
        return open_file(segment, file, NULL, false);
    return errno == ENOENT ? PYFENCE_NOT_FOUND : pyfence_fail_to("open the shared memory");
}

int pyfence_segment_inspect(pyfence_segment **segment, const char *path, bool *held)
{
    int file = pyfence_file_open(path);
    bool named = file >= 0;

    if (!named && (file = pyfence_file_follow(path)) < 0) /* a descriptor in /proc */
        return errno == ENOENT ? PYFENCE_NOT_FOUND : pyfence_fail_to("open the shared memory");
    *held = !named || pyfence_file_locked(file, PYFENCE_BYTE_NAME, 1);
    return open_file(segment, file, named ? path : NULL, false);
}

int pyfence_segment_import(pyfence_segment **segment, int file, int keeper, const char *path)
{
    int status;

    keeper = pyfence_file_adopt(keeper);
    status = open_file(segment, pyfence_file_adopt(file), path, false);
    if (status != PYFENCE_OK)
        pyfence_file_close(keeper);
    else if (keeper >= 0)
        pyfence_handle_take_keeper(*segment, keeper);
    return status;
}

pyfence_name pyfence_name_of(const char *text)
{
    pyfence_name name = {text, text ? strlen(text) : 0};

    return name;
}

int pyfence_attach(const char *name, uint64_t kind, int64_t timeout_ns, pyfence_accept accept,
                   void *context)
{
    pyfence_timer timer = pyfence_timer_of(timeout_ns);

    for (;; pyfence_os_nap(pyfence_shorter(4 * pyfence_timer_backoff(&timer), timer.left))) {
        bool last = !pyfence_timer_running(&timer);
        pyfence_segment *segment;
        int status = pyfence_segment_find(&segment, pyfence_name_of(name));

        if (status == PYFENCE_OK && segment->region->header.kind != kind) {
            pyfence_segment_close(segment);
            return PYFENCE_FOREIGN;
        }
        if (status == PYFENCE_OK)
            status = accept(context, segment);
        if (status != PYFENCE_NOT_FOUND && status != PYFENCE_AGAIN)
            return status;
        if (last)
            return status == PYFENCE_AGAIN ? PYFENCE_REFUSED
                                           : pyfence_segment_why_missing(pyfence_name_of(name));
    }
}

static int accept_any(void *context, pyfence_segment *segment)
{
    *(pyfence_segment **)context = segment;
    return PYFENCE_OK;
}

int pyfence_segment_attach(pyfence_segment **segment, const char *name, int64_t timeout_ns)
{
    return segment ? pyfence_attach(name, PYFENCE_KIND_SEGMENT, timeout_ns, accept_any, segment)
                   : PYFENCE_INVALID;
}
