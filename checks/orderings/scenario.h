/* What a scenario file needs. It defines scenarios(), which hands plain data between threads
 * through the library and checks what arrives.
 *
 * ThreadSanitizer reports two accesses that nothing orders, whether or not they collide in time.
 * So let the ordering under test be the only one between them: a second hand-off, a lock or a
 * join would hide its loss. The sanitizer goes by address, so all the library's mappings of a file
 * are made one.
 */
#ifndef SCENARIO_H
#define SCENARIO_H

#include <stdint.h>

#include "status.h"

/* A timeout that only a hang reaches. */
#define PATIENCE INT64_C(30000000000)

#define REQUIRE(condition) ((condition) ? (void)0 : scenario_fail(#condition, __FILE__, __LINE__))
#define OK(call) REQUIRE((call) == PYFENCE_OK)

/* Runs each of these functions on a thread of its own, and joins them. */
#define TOGETHER(...) scenario_together((void (*const[])(void)){__VA_ARGS__, 0})

void scenarios(void);

/* Take turns without ordering anything: scenario_await(&step, n) returns once another thread has
 * called scenario_reach(&step, n), or with more than n. */
void scenario_reach(uint32_t *step, uint32_t value);
void scenario_await(const uint32_t *step, uint32_t value);

/* Runs these one after the other on two threads. What the first thread wrote before must be ordered
 * before what the second reads afterwards. */
void scenario_in_turn(void (*first)(void), void (*second)(void));

void scenario_together(void (*const *threads)(void));
void scenario_fail(const char *condition, const char *file, int line) __attribute__((noreturn));

#endif
