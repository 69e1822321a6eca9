/* The tuning file that is in use. */
#ifndef DISPATCH_TUNING_TUNING_H
#define DISPATCH_TUNING_TUNING_H

#include "tiling/planner/tuning_table.h"

/* NULL if there is none. */
const tuning *tk_current_tuning(void);

/* Fills a table that is empty and has room for all entries. A NULL path leaves it so. */
tk_status tk_read_tuning_file(tuning *t, const char *path, tk_error *error);

/* Goes on with the costs of the file in use, and without its entries. */
tk_status tk_forget_choices(tk_error *error);

/* Replaces a file's costs, as tk_save_tuning does its entries. */
tk_status tk_save_costs(const char *path, const costs *measured, tk_error *error);

#endif
