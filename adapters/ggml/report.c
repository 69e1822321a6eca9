#include "report.h"

void report_start(report *r)
{
    for (int i = 0; i < r->count; i++)
        r->lines[i].nodes = 0;
}

void report_node(report *r, const node *n, const char *why_not)
{
    if (!r->wanted)
        return;
    struct report_line line = {ggml_op_desc(n)};
    snprintf(line.why_not, sizeof line.why_not, "%s", why_not ? why_not : "");
    int i = 0;
    while (i < r->count &&
           (r->lines[i].op != line.op || strcmp(r->lines[i].why_not, line.why_not) != 0))
        i++;
    if (i == r->count && i < MAX_REPORT_LINES)
        r->lines[r->count++] = line;
    if (i < r->count)
        r->lines[i].nodes++;
}

void report_finish(report *r)
{
    if (r->printed == r->count)
        return;
    r->printed = r->count;
    SAY("in a new kind of graph\n");
    for (const struct report_line *line = r->lines; line < r->lines + r->count; line++)
        if (line->nodes > 0 && !line->why_not[0])
            SAY("  took %d %s\n", line->nodes, line->op);
    for (const struct report_line *line = r->lines; line < r->lines + r->count; line++)
        if (line->nodes > 0 && line->why_not[0])
            SAY("  left %d %s to ggml: %s\n", line->nodes, line->op, line->why_not);
}
