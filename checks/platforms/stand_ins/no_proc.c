/* macOS, and a bare chroot: nothing is found under /proc. */
#include "preload.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *hide(const char *path)
{
    return strncmp(path, "/proc", 5) == 0 && (path[5] == '/' || !path[5]) ? "" : path;
}

#define UNPACK(...) __VA_ARGS__
#define HIDE(type, name, parameters, arguments) \
    type name(UNPACK parameters)                \
    {                                           \
        return REAL(name)(UNPACK arguments);    \
    }

/* clang-format off */
HIDE(int, access, (const char *path, int mode), (hide(path), mode))
HIDE(int, stat, (const char *path, struct stat *out), (hide(path), out))
HIDE(int, stat64, (const char *path, struct stat64 *out), (hide(path), out))
HIDE(int, lstat64, (const char *path, struct stat64 *out), (hide(path), out))
HIDE(DIR *, opendir, (const char *path), (hide(path)))
HIDE(FILE *, fopen, (const char *path, const char *mode), (hide(path), mode))
HIDE(FILE *, fopen64, (const char *path, const char *mode), (hide(path), mode))
HIDE(ssize_t, readlink, (const char *path, char *out, size_t size), (hide(path), out, size))
/* clang-format on */

int open64(const char *path, int flags, ...)
{
    va_list rest;
    int mode;

    va_start(rest, flags);
    mode = va_arg(rest, int);
    va_end(rest);
    return REAL(open64)(hide(path), flags, mode);
}

int open(const char *, int, ...) __attribute__((alias("open64")));
