/* Lets MinGW's C library stand in for Microsoft's. Its headers switch attributes off for a compiler
 * that is not GCC, which would break Clang's own headers and hide ours. */
#include <intrin.h>

#include <_mingw.h>

#undef __attribute__
#undef __MINGW_ATTRIB_NORETURN
#undef __MINGW_ATTRIB_DEPRECATED
#define __MINGW_ATTRIB_NORETURN
#define __MINGW_ATTRIB_DEPRECATED
