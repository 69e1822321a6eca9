/* TILEKEY_GGML_REPORT: which nodes of a graph tilekey took, and why it left the others. */
#ifndef ADAPTERS_GGML_REPORT_H
#define ADAPTERS_GGML_REPORT_H

#include "host.h"

enum { MAX_REPORT_LINES = 96 };

typedef struct report {
    bool wanted;
    int count, printed;
    struct report_line {
        const char *op;
        char why_not[200];
        int nodes;
    } lines[MAX_REPORT_LINES];
} report;

void report_start(report *r);
void report_node(report *r, const node *n, const char *why_not);

/* Prints the graph's lines, if any of them is new. */
void report_finish(report *r);

#endif
