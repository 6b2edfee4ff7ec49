/* The first include of each .c file here: it picks the system, and asks for all of its API. */
#ifndef PYFENCE_OS_SYSTEM_H
#define PYFENCE_OS_SYSTEM_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE 1
#endif
#ifndef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64
#endif
#if defined(_WIN32) && !defined(_WIN32_WINNT)
#define _WIN32_WINNT 0x0A00
#endif

/* Segments need locks that belong to an open file description. */
#if defined(__linux__) || defined(__APPLE__)
#define PYFENCE_HAS_SEGMENTS 1
#else
#define PYFENCE_HAS_SEGMENTS 0
#endif

#endif
