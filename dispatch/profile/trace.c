/* A profile's latest spans, as JSON in the Trace Event Format. */
#include "dispatch/profile/profile.h"

/* A line's text is printable already. */
static void write_text(const char *text, FILE *file)
{
    fputc('"', file);
    for (; *text; text++)
        fprintf(file, *text == '"' || *text == '\\' ? "\\%c" : "%c", *text);
    fputc('"', file);
}

static const track *track_at(const tk_profile *profile, int number)
{
    return number == 0 ? &profile->phases : &profile->workers[number - 1];
}

static range kept_of(const tk_profile *profile, const track *t)
{
    return (range){max64(0, t->count - profile->ring_length), t->count};
}

static const span *span_at(const tk_profile *profile, const track *t, int64_t index)
{
    return &t->spans[index % profile->ring_length];
}

/* From when on no track has lost a span, so that every gap is a wait. */
static int64_t origin_of(const tk_profile *profile)
{
    int64_t earliest = INT64_MAX, whole_from = 0;
    for (int number = 0; number <= profile->worker_count; number++) {
        const track *t = track_at(profile, number);
        const range kept = kept_of(profile, t);
        if (range_length(kept) == 0)
            continue;
        const int64_t start = span_at(profile, t, kept.first)->start;
        earliest = min64(earliest, start);
        whole_from = kept.first > 0 ? max64(whole_from, start) : whole_from;
    }
    return max64(earliest, whole_from);
}

/* In microseconds, with a point whatever the locale. */
static void write_time(const char *name, int64_t nanoseconds, FILE *file)
{
    fprintf(file, "\"%s\":%" PRId64 ".%03d,", name, nanoseconds / 1000, (int)(nanoseconds % 1000));
}

static void write_piece(const line *l, const span *s, int worker, FILE *file)
{
    write_text(tk_step_phrase(l).text, file);
    fprintf(file, ",\"args\":{\"phase\":%d,\"call\":%d,\"shape\":\"%s\",\"split\":\"%s\"", s->phase,
            s->call, tk_lengths_phrase(l).text, s->queue == NO_QUEUE ? "repeated" : l->split);
    if (s->queue != NO_QUEUE && s->queue != worker)
        fprintf(file, ",\"taken from worker\":%d", s->queue);
}

static void write_track(const tk_profile *profile, int number, int64_t origin, FILE *file)
{
    const int thread = number + 1; /* 0 would be the idle task */
    fprintf(file, ",\n{\"ph\":\"M\",\"pid\":1,\"tid\":%d,\"name\":\"thread_name\",", thread);
    if (number == 0)
        fputs("\"args\":{\"name\":\"phases\"}}", file);
    else
        fprintf(file, "\"args\":{\"name\":\"worker %d\"}}", number - 1);

    const track *t = track_at(profile, number);
    for (int64_t i = kept_of(profile, t).first; i < t->count; i++) {
        const span *s = span_at(profile, t, i);
        if (s->start < origin)
            continue;
        fprintf(file, ",\n{\"ph\":\"X\",\"pid\":1,\"tid\":%d,", thread);
        write_time("ts", s->start - origin, file);
        write_time("dur", s->end - s->start, file);
        fputs("\"name\":", file);
        if (number == 0)
            fprintf(file, "\"phase\",\"args\":{\"phase\":%d", s->phase);
        else
            write_piece(&profile->lines[s->line], s, number - 1, file);
        fputs("}}", file);
    }
}

/* Perfetto knows the format by its first key. */
void tk_profile_write_trace(const tk_profile *profile, FILE *file)
{
    fputs("{\"traceEvents\":[\n"
          "{\"ph\":\"M\",\"pid\":1,\"name\":\"process_name\",\"args\":{\"name\":\"tilekey\"}}",
          file);
    const int64_t origin = origin_of(profile);
    for (int number = 0; number <= profile->worker_count; number++)
        write_track(profile, number, origin, file);
    fprintf(file,
            "\n],\"otherData\":{\"format\":\"tilekey "
            "trace\",\"format_version\":1,\"tilekey\":\"%s\"}}\n",
            tk_version());
}
