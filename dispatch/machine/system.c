#include "dispatch/machine/system.h"

#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PATH_BYTES = 1024, LINE_BYTES = 64 };

/* The first line of a file, or "" if it cannot be read. */
typedef struct line {
    char text[LINE_BYTES];
} line;

__attribute__((format(printf, 1, 2))) static line read_line(const char *path_format, ...)
{
    char path[PATH_BYTES];
    va_list values;
    va_start(values, path_format);
    vsnprintf(path, sizeof path, path_format, values);
    va_end(values);

    line result = {""};
    FILE *file = fopen(path, "re");
    if (!file)
        return result;
    if (!fgets(result.text, sizeof result.text, file))
        result.text[0] = '\0';
    fclose(file);
    return result;
}

#define CACHE_FILE(name) "%s/sys/devices/system/cpu/cpu0/cache/index%d/" name

int64_t tk_system_cache_bytes(const char *root, int level)
{
    for (int i = 0; i < 8; i++) {
        if (strtol(read_line(CACHE_FILE("level"), root, i).text, NULL, 10) != level ||
            read_line(CACHE_FILE("type"), root, i).text[0] == 'I')
            continue;
        const long kibibytes = strtol(read_line(CACHE_FILE("size"), root, i).text, NULL, 10);
        return kibibytes > 0 && kibibytes < INT_MAX ? (int64_t)kibibytes * 1024 : 0;
    }
    return 0;
}

/* Version 2 of cgroups has "QUOTA PERIOD" in one file, or "max PERIOD". Version 1 has a file for
 * each, and -1 for no limit. */
static int quota_of_group(const char *root, const char *group, bool version2)
{
    long long quota, period;
    if (version2) {
        const line both = read_line("%s/sys/fs/cgroup%s/cpu.max", root, group);
        char *rest;
        quota = strtoll(both.text, &rest, 10);
        period = strtoll(rest, NULL, 10);
    } else {
        quota = strtoll(read_line("%s/sys/fs/cgroup/cpu%s/cpu.cfs_quota_us", root, group).text,
                        NULL, 10);
        period = strtoll(read_line("%s/sys/fs/cgroup/cpu%s/cpu.cfs_period_us", root, group).text,
                         NULL, 10);
    }
    if (quota <= 0 || period <= 0 || quota / period > INT_MAX)
        return 0;
    return quota < period ? 1 : (int)(quota / period);
}

static int tighter(int a, int b)
{
    return a == 0 || (b != 0 && b < a) ? b : a;
}

/* Every group above ours limits us too. In a container, only the top one may be mounted. */
static int quota_along(const char *root, char *group, bool version2)
{
    int quota = quota_of_group(root, group, version2);
    for (char *slash = strrchr(group, '/'); slash; slash = strrchr(group, '/')) {
        *slash = '\0';
        quota = tighter(quota, quota_of_group(root, group, version2));
    }
    return quota;
}

int tk_system_cpu_quota(const char *root)
{
    char text[PATH_BYTES];
    snprintf(text, sizeof text, "%s/proc/self/cgroup", root);
    FILE *file = fopen(text, "re");
    if (!file)
        return 0;
    int quota = 0;
    while (fgets(text, sizeof text, file)) { /* "ID:CONTROLLERS:GROUP" */
        char *controllers = strchr(text, ':');
        char *group = controllers ? strchr(controllers + 1, ':') : NULL;
        if (!group)
            continue;
        const bool version2 = group == controllers + 1;
        *controllers = *group = ','; /* so that every name is between commas */
        group[strcspn(group, "\n")] = '\0';
        const char *cpu = strstr(controllers, ",cpu,");
        if (version2 || (cpu && cpu < group))
            quota = tighter(quota, quota_along(root, group + 1, version2));
    }
    fclose(file);
    return quota;
}
