/* The machine, as the library sees it. It is read once, with the environment, on first use. */
#ifndef TILEKEY_MACHINE_H
#define TILEKEY_MACHINE_H

#include "core.h"

TK_API const char *tk_cpu_name(void);

/* The size of the data cache at level 1, 2 or 3. A typical size stands in for one that the system
 * does not report. 0 for any other level. */
TK_API int64_t tk_cache_bytes(int32_t level);

/* The name of target number `index` among those that this CPU runs, best first; NULL past the
 * last. "portable" is always there. */
TK_API const char *tk_isa_at(int32_t index);

/* TILEKEY_THREADS if it is set; or else OpenMP's count for the calling thread, capped by the CPUs
 * that the process may use and by its container's quota. In a forked child it is 1, as OpenMP's
 * threads do not survive a fork. */
TK_API int32_t tk_default_threads(void);

#endif
