/* The threads of this process, as Linux lists them. */
#ifndef TESTS_HARNESS_TASKS_H
#define TESTS_HARNESS_TASKS_H

#include <dirent.h>
#include <stdlib.h>

#include "tests/harness/cmocka.h"

/* It changes when a thread starts, ends or is replaced. */
static inline long sum_of_thread_ids(void)
{
    long sum = 0;
    DIR *tasks = opendir("/proc/self/task");
    if (!tasks)
        FAIL_TEST("cannot list the threads");
    for (const struct dirent *entry; (entry = readdir(tasks));)
        sum += strtol(entry->d_name, NULL, 10);
    closedir(tasks);
    return sum;
}

#endif
