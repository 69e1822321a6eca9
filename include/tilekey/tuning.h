/* Tuning files: measured choices that take the place of the planner's estimates, and the costs of
 * the machine that `tilekey calibrate` has measured for those estimates.
 *
 * An entry is for one operator, key, class of shapes, target and thread count. It applies unless
 * the options force a split, a block count or a tile size. Tuning never changes a result. */
#ifndef TILEKEY_TUNING_H
#define TILEKEY_TUNING_H

#include "plan.h"

/* Makes later plans use this file in place of any other, or none if the path is NULL. A file that
 * is damaged or from another CPU is an error, and changes nothing. Other threads may be planning
 * meanwhile, so a table that is replaced stays in memory: 56 bytes for each entry, and 600. */
TK_API tk_status tk_load_tuning(const char *path, tk_error *error);

/* The file that TILEKEY_TUNING names is loaded on first use. If that fails, calls go on without it,
 * and this tells why. */
TK_API tk_status tk_tuning_status(tk_error *error);

/* Records each plan's split, block count and tile size. If the file exists it must be sound or
 * empty. Its other entries, its comments and its mode are kept, and a link is followed. It is
 * replaced atomically, under a lock. */
TK_API tk_status tk_save_tuning(const char *path, const tk_plan *plans, int32_t count,
                                tk_error *error);

/* Whether a plan's choice came from a tuning file. */
TK_API int tk_plan_is_tuned(const tk_plan *plan);

#endif
