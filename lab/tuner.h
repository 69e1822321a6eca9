/* Tuning a program's calls where they stand, with the caches as its other calls leave them.
 *
 * Calls that would share an entry of a tuning file are of one *kind*. Trial number n is the whole
 * program with candidate n of every kind, and a profile tells what each then takes. A kind's winner
 * is kept only if the program is faster with it than without. */
#ifndef LAB_TUNER_H
#define LAB_TUNER_H

#include "lab/runner.h"

enum { MAX_KINDS = 64 };

typedef struct finding {
    int line;        /* of the profile: the first that has calls of this kind */
    int candidates;  /* beside the way that it ran */
    tk_plan fastest; /* of those, if there are any */
    summary calls;   /* their time with it, over that without */
    bool tried;      /* it seemed faster, and so the whole program was timed */
    summary whole;
    bool kept;
} finding;

typedef struct tuner {
    const tk_program *program;
    int threads;
    const char *path; /* of the tuning file, by which the program is planned and to which it adds */
    double seconds;   /* to time each trial for */
    bool (*interrupted)(void);
    tk_profile *profile; /* a new one, which gets the runs of the program as it was */

    int count;
    finding findings[MAX_KINDS];
} tuner;

tk_status tune_program(tuner *t, tk_error *error);

#endif
