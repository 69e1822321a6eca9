"""Reads a trace, and holds it to the Trace Event Format as Perfetto reads that."""

import json
from itertools import pairwise


def tracks(path):
    """Return each named thread's complete events."""
    text = path.read_text(encoding="utf-8")
    assert text.startswith('{"traceEvents":[')
    trace = json.loads(text)
    assert trace["otherData"]["format_version"] == 1
    events = trace["traceEvents"]
    assert {(e["ph"], e["pid"]) for e in events} == {("M", 1), ("X", 1)}
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    found = {name: [] for name in names.values()}
    for event in (e for e in events if e["ph"] == "X"):
        assert event.keys() == {"ph", "pid", "tid", "ts", "dur", "name", "args"}
        assert min(event["ts"], event["dur"]) >= 0
        found[names[event["tid"]]].append(event)
    for track in found.values():  # those that overlap in part would be dropped
        assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-4 for a, b in pairwise(track))
    return found
