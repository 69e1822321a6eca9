/* The tuning file that is in use. */
#ifndef DISPATCH_TUNING_TUNING_H
#define DISPATCH_TUNING_TUNING_H

#include "tiling/planner/tuning_table.h"

/* NULL if there is none. */
const tuning *tk_current_tuning(void);

#endif
