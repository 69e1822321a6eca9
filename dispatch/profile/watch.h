/* Timing a program's runs for a profile. */
#ifndef DISPATCH_PROFILE_WATCH_H
#define DISPATCH_PROFILE_WATCH_H

#include "dispatch/profile/profile.h"

/* From the thread that opens a phase. The number after the last ends the run. */
void tk_note_phase(const tk_program *g, int64_t phase, int64_t start, int workers);

/* From a worker that has just ended a piece. */
void tk_note_piece(const tk_program *g, const step *s, int worker, int queue, int64_t start);

#endif
