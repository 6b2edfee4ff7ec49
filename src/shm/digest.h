/* The digest that turns a name into a file name. */
#ifndef PYFENCE_SHM_DIGEST_H
#define PYFENCE_SHM_DIGEST_H

#include <stdint.h>

/* The first 128 bits of the text's SHA-256 (FIPS 180-4). */
void pyfence_digest(const char *text, uint8_t length, uint64_t digest[2]);

#endif
