/* A call and its plan, as JSON. */
#ifndef BENCH_CASES_PLAN_JSON_H
#define BENCH_CASES_PLAN_JSON_H

#include "bench/cases/instance.h"
#include "bench/io/json.h"

/* The members that say which call this is and how it was planned. */
void json_plan(const instance *in, const tk_plan *plan);

/* The shape that tells cases apart, and the names of its axes. */
void json_case_shape(instance *in);

/* The second is 0 for a call without multiply-adds. */
void json_limits(const tk_plan *plan, double memory_seconds, double arithmetic_seconds);

#endif
