/* What the fuzzers share: a way to run code that reads files and exits on bad input. */
#ifndef TESTS_FUZZ_ENCLOSURE_H
#define TESTS_FUZZ_ENCLOSURE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Calls `work`, and returns whether it finished without calling exit. Meanwhile every path opens
 * `contents` and no real file, and the command can allocate a few MiB at most. Whatever it leaves
 * open or allocated is released. */
bool run_enclosed(void (*work)(void), const void *contents, size_t size);

/* Ends the run as a finding unless the condition holds. */
#define REQUIRE(condition) ((condition) ? (void)0 : report_finding(#condition))
__attribute__((noreturn)) void report_finding(const char *condition);

#endif
