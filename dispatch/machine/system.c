#include "dispatch/machine/system.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PATH_BYTES = 1024, LINE_BYTES = 512 };

typedef struct line {
    char text[LINE_BYTES];
} line;

static FILE *open_under(const char *folder, const char *name)
{
    char path[2 * PATH_BYTES];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return fopen(path, "re");
}

/* Drops the line's end, and whatever does not fit. */
static bool next_line(line *l, FILE *file)
{
    if (!file || !fgets(l->text, sizeof l->text, file))
        return false;
    for (int c = strchr(l->text, '\n') ? '\n' : 0; c != '\n' && c != EOF;)
        c = getc(file);
    l->text[strcspn(l->text, "\n")] = '\0';
    return true;
}

/* What follows `label` on the first line that starts with it, or "". */
static line read_line(const char *folder, const char *name, const char *label)
{
    FILE *file = open_under(folder, name);
    line result = {""};
    for (line l; next_line(&l, file);) {
        if (strncmp(l.text, label, strlen(label)) == 0) {
            snprintf(result.text, sizeof result.text, "%s", l.text + strlen(label));
            break;
        }
    }
    if (file)
        fclose(file);
    return result;
}

static int64_t read_number(const char *folder, const char *name)
{
    return strtoll(read_line(folder, name, "").text, NULL, 10);
}

bool tk_system_forked(const char *root)
{
    enum { PF_FORKNOEXEC = 0x40, FLAGS_FIELD = 7 }; /* counted from the end of the name */
    const line stat = read_line(root, "proc/self/stat", "");
    const char *at = strrchr(stat.text, ')');
    for (int i = 0; at && i < FLAGS_FIELD; i++)
        at = strchr(at + 1, ' ');
    return at && strtoul(at, NULL, 10) & PF_FORKNOEXEC;
}

/* ---- Caches ---- */

/* The length of a list such as "0-3,8", and at least 1. */
static int count_cpus(line list)
{
    unsigned count = 0;
    for (char *at = list.text; *at >= '0' && *at <= '9'; at += *at == ',') {
        const unsigned long first = strtoul(at, &at, 10);
        count += (unsigned)((*at == '-' ? strtoul(at + 1, &at, 10) : first) - first + 1);
    }
    return count > 0 && count < INT_MAX ? (int)count : 1;
}

system_cache tk_system_cache(const char *root, int level)
{
    const long cpu =
        strtol(read_line(root, "proc/self/status", "Cpus_allowed_list:").text, NULL, 10);
    for (int i = 0; i < 8; i++) {
        char folder[PATH_BYTES];
        snprintf(folder, sizeof folder, "%s/sys/devices/system/cpu/cpu%ld/cache/index%d", root, cpu,
                 i);
        if (read_number(folder, "level") != level || read_line(folder, "type", "").text[0] == 'I')
            continue;
        const int64_t kibibytes = read_number(folder, "size");
        return (system_cache){kibibytes > 0 && kibibytes < INT_MAX ? kibibytes * 1024 : 0,
                              count_cpus(read_line(folder, "shared_cpu_list", ""))};
    }
    return (system_cache){0};
}

/* ---- Control groups ---- */

/* What one group's folder sets, or 0. */
typedef int64_t limit_reader(const char *folder, bool version2);

static int64_t tighter(int64_t a, int64_t b)
{
    return a == 0 || (b != 0 && b < a) ? b : a;
}

static bool lists(const char *list, const char *name)
{
    const size_t length = strlen(name);
    for (const char *at = list; (at = strstr(at, name)); at += length)
        if ((at == list || at[-1] == ',') && (!at[length] || at[length] == ','))
            return true;
    return false;
}

/* Our group, from the lines "ID:CONTROLLERS:GROUP". Version 2's has no controllers. */
static line our_group(const char *root, const char *controller)
{
    FILE *file = open_under(root, "proc/self/cgroup");
    line result = {""};
    for (line l; next_line(&l, file);) {
        char *controllers = strchr(l.text, ':');
        char *group = controllers ? strchr(++controllers, ':') : NULL;
        if (!group)
            continue;
        *group++ = '\0';
        if (controller ? lists(controllers, controller) : !*controllers)
            snprintf(result.text, sizeof result.text, "%s", group);
    }
    if (file)
        fclose(file);
    return result;
}

/* A mount shows the groups from `top` down. Every one above ours limits us too. */
static int64_t limit_under(const char *mount, const char *top, line group, bool version2,
                           limit_reader *limit_of)
{
    const size_t hidden = strcmp(top, "/") == 0 ? 0 : strlen(top);
    if (!*group.text || strncmp(group.text, top, hidden) != 0)
        return 0;
    int64_t limit = 0;
    for (char *end = strchr(group.text, '\0'); end; end = strrchr(group.text + hidden, '/')) {
        char folder[PATH_BYTES + LINE_BYTES];
        *end = '\0';
        snprintf(folder, sizeof folder, "%s%s", mount, group.text + hidden);
        limit = tighter(limit, limit_of(folder, version2));
    }
    return limit;
}

static int64_t tightest_limit(const char *root, const char *controller, limit_reader *limit_of)
{
    FILE *file = open_under(root, "proc/self/mountinfo");
    int64_t limit = 0;
    for (line l, top, place, type, options; next_line(&l, file);) {
        const char *dash = strstr(l.text, " - ");
        if (!dash || sscanf(l.text, "%*s %*s %*s %511s %511s", top.text, place.text) != 2 ||
            sscanf(dash, " - %511s %*s %511s", type.text, options.text) != 2)
            continue;
        const bool version2 = strcmp(type.text, "cgroup2") == 0;
        if (!version2 && !(strcmp(type.text, "cgroup") == 0 && lists(options.text, controller)))
            continue;
        char mount[PATH_BYTES];
        snprintf(mount, sizeof mount, "%s%s", root, place.text);
        limit = tighter(limit,
                        limit_under(mount, top.text, our_group(root, version2 ? NULL : controller),
                                    version2, limit_of));
    }
    if (file)
        fclose(file);
    return limit;
}

/* Version 2 has "QUOTA PERIOD" in one file, or "max PERIOD". Version 1 has a file for each, and -1
 * for no limit. */
static int64_t cpu_quota_of(const char *folder, bool version2)
{
    const line first = read_line(folder, version2 ? "cpu.max" : "cpu.cfs_quota_us", "");
    char *rest;
    const int64_t quota = strtoll(first.text, &rest, 10);
    const int64_t period =
        version2 ? strtoll(rest, NULL, 10) : read_number(folder, "cpu.cfs_period_us");
    if (quota <= 0 || period <= 0 || quota / period > INT_MAX)
        return 0;
    return quota < period ? 1 : quota / period;
}

int tk_system_cpu_quota(const char *root)
{
    return (int)tightest_limit(root, "cpu", cpu_quota_of);
}

static int64_t memory_limit_of(const char *folder, bool version2)
{
    const int64_t bytes = read_number(folder, version2 ? "memory.max" : "memory.limit_in_bytes");
    return bytes > 0 ? bytes : 0;
}

int64_t tk_system_memory_limit(const char *root)
{
    return tightest_limit(root, "memory", memory_limit_of);
}
