/* Short texts, returned by value for use among the arguments of printf. */
#ifndef BENCH_BASE_TEXT_H
#define BENCH_BASE_TEXT_H

#include <inttypes.h>
#include <stdbool.h>

#include "tilekey/tilekey.h"
#include "tiling/base/partition.h"

typedef struct text {
    char chars[200];
} text;

__attribute__((format(printf, 1, 2))) text text_of(const char *format, ...);
text shape_text(const tk_tensor *tensor); /* "32x4096" */
text size_text(int64_t bytes);            /* "1.5 MiB" */
text time_text(double seconds);           /* "12.3 us" */
text date_text(void);                     /* now, in UTC: "2026-01-31T09:00:00Z" */

#endif
