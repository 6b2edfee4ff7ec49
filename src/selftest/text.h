/* Building a report in a buffer of fixed size. */
#ifndef PYFENCE_SELFTEST_TEXT_H
#define PYFENCE_SELFTEST_TEXT_H

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "../os/compiler.h"
#include "stress.h"

/* What "%llu" takes. */
typedef unsigned long long pyfence_llu;

/* Appends to the string in `text`, which has PYFENCE_STRESS_TEXT bytes; the excess is cut off. */
PYFENCE_PRINTF(2) static inline void pyfence_text_add(char *text, const char *format, ...)
{
    size_t used = strlen(text);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text + used, PYFENCE_STRESS_TEXT - used, format, arguments);
    va_end(arguments);
}

#endif
