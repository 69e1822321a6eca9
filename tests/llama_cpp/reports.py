"""Reads what TILEKEY_GGML_REPORT prints."""

import re


def nodes(log, verb):
    """Return the counts of each operation that the first graph in the log "took" or "left"."""
    graph, counts = log.split("in a new kind of graph")[1], {}
    for count, operation in re.findall(rf"tilekey:   {verb} (\d+) (\w+)", graph):
        counts[operation] = counts.get(operation, 0) + int(count)
    return counts
