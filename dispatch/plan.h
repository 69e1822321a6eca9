/* Planning, as a program needs it. */
#ifndef DISPATCH_PLAN_H
#define DISPATCH_PLAN_H

#include "tiling/planner/planner.h"

/* Checks a caller's options, which may be NULL or of another release. */
tk_status tk_read_options(tk_options *o, const tk_options *given, tk_error *error);

/* Those of a tuning file, which may be NULL, or else the defaults. */
const costs *tk_costs_of(const struct tuning *file);

/* tk_plan_operator, for a call whose blocks any thread of the team may run. */
tk_status tk_plan_for_team(plan *p, const costs *c, const struct tuning *file,
                           const tk_operator *op, const void *args, const tk_options *options,
                           tk_error *error);

/* tk_weigh_split, inside the floating-point guard. */
verdict tk_weigh_guarded(const plan *p, int index);

#endif
