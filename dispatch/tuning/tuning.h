/* The tuning file that is in use. */
#ifndef DISPATCH_TUNING_TUNING_H
#define DISPATCH_TUNING_TUNING_H

#include "tiling/planner/tuning_table.h"

/* NULL if there is none. */
const tuning *tk_current_tuning(void);

/* tk_load_tuning, for use while the machine is still being read. */
tk_status tk_load_tuning_for(const char *cpu, const char *path, tk_error *error);

#endif
