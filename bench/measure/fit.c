#include "bench/measure/fit.h"

#include <math.h>

#include "dispatch/target.h"

double modelled_over_measured(const observation *o, const costs *c)
{
    tk_plan planned;
    if (tk_plan_on_target(&planned, NULL, c, o->op, o->args, &o->options, NULL) != TK_OK)
        return 1;
    return tk_plan_nanoseconds(&planned, false) / o->nanoseconds;
}

/* An error counts by its square up to about a tenth, and from there by its size, so that a call
 * which the model cannot follow does not pull the others away. Moving a cost has a small price. */
static double loss(costs c, costs start, const observation *seen, int count)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += hypot(0.1, log(modelled_over_measured(&seen[i], &c)));
    for (int i = 0; i < COST_COUNT; i++)
        sum += 0.05 * pow(log(*cost_at(&c, i) / *cost_at(&start, i)), 2);
    return sum;
}

/* Coordinate descent, by ever smaller factors. The model has maxima and steps, and so no gradient.
 */
void fit_costs(costs *c, const observation *seen, int count)
{
    enum { FIRST_FITTED = offsetof(costs, written_byte) / sizeof(double), MOST_PASSES = 12 };
    static const double factors[] = {1.5, 1.2, 1.08, 1.03};
    const costs start = *c;
    double least = loss(*c, start, seen, count);
    for (int f = 0; f < COUNT_OF(factors); f++) {
        double before = INFINITY;
        for (int pass = 0; pass < MOST_PASSES && least < before; pass++) {
            before = least;
            for (int move = 2 * FIRST_FITTED; move < 2 * COST_COUNT; move++) {
                costs trial = *c;
                *cost_at(&trial, move / 2) *= move % 2 ? factors[f] : 1 / factors[f];
                const double tried = loss(trial, start, seen, count);
                if (tried < least) {
                    least = tried;
                    *c = trial;
                }
            }
        }
    }
}
