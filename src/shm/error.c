#include "error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "../segment.h"

static PYFENCE_THREAD_LOCAL char text[512];

const char *pyfence_last_error(void)
{
    return text;
}

int pyfence_fail(int cause, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    errno = cause;
    return cause == EEXIST         ? PYFENCE_EXISTS
           : cause == ENOENT       ? PYFENCE_NOT_FOUND
           : cause == ECONNREFUSED ? PYFENCE_REFUSED
                                   : PYFENCE_SYSTEM;
}

static const char *explain(int cause)
{
    switch (cause) {
    case EMFILE:
        return "this process has run out of file descriptors; close some, or raise `ulimit -n`";
    case ENFILE:
        return "the system has run out of file descriptors; close some, or raise fs.file-max";
    case EFBIG:
        return "that would pass the limit on file size; use less, or raise `ulimit -f`";
    case ENOMEM:
        return "this process has run out of address space or mappings; keep fewer views, or raise "
               "`ulimit -v` or vm.max_map_count";
    case EACCES:
        return "it belongs to another user than this process runs as; use one user on both sides";
    case ENOSYS:
        return "segments and channels need Linux or macOS";
    default:
        return strerror(cause);
    }
}

int pyfence_fail_to(const char *what)
{
    pyfence_fail(errno, "cannot %s: %s", what, explain(errno));
    return PYFENCE_SYSTEM;
}

int pyfence_fail_to_allocate(void)
{
    errno = ENOMEM;
    return pyfence_fail_to("allocate memory");
}
