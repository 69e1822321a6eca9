/* The text of a tuning file. docs/tuning.md describes it. */
#ifndef DISPATCH_TUNING_TUNING_TEXT_H
#define DISPATCH_TUNING_TUNING_TEXT_H

#include <stdio.h>

#include "tiling/planner/tuning_table.h"

/* Reads a whole file into an empty table. An error names the line. */
tk_status tk_read_tuning(tuning *t, FILE *file, const char *cpu, tk_error *error);

void tk_write_tuning(FILE *file, const tuning *t, const char *cpu);

/* The same, keeping the comments and the order of the file that the table was read from. */
void tk_rewrite_tuning(FILE *file, const tuning *t, FILE *old);

/* Adds an entry, or replaces the one for its key. */
tk_status tk_add_entry(tuning *t, const tuning_entry *entry, tk_error *error);

#endif
