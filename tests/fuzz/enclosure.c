/* The linker sends the calls of each function here to the one that stands in for it. */
#include "tests/fuzz/enclosure.h"

#include <errno.h>
#include <sanitizer/common_interface_defs.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

#define STAND_IN(type, name, parameters)                  \
    type real_##name parameters __asm__("__real_" #name); \
    type own_##name parameters __asm__("__wrap_" #name);  \
    type own_##name parameters

enum { MAX_HELD = 32, MAX_ALLOCATION = 2 << 20 };

static _Thread_local bool enclosed;
static jmp_buf way_out;
static void *files[MAX_HELD], *blocks[MAX_HELD];
static const void *file_contents;
static size_t file_size;

static void replace(void **held, const void *old, void *fresh)
{
    for (int i = 0; i < MAX_HELD; i++)
        if (held[i] == old) {
            held[i] = fresh;
            return;
        }
}

STAND_IN(void, exit, (int status))
{
    if (enclosed)
        longjmp(way_out, 1);
    real_exit(status);
}

STAND_IN(FILE *, fopen, (const char *path, const char *mode))
{
    if (!enclosed)
        return real_fopen(path, mode);
    FILE *file = fmemopen((void *)file_contents, file_size, "r");
    replace(files, NULL, file);
    return file;
}

STAND_IN(FILE *, fopen64, (const char *path, const char *mode))
{
    return enclosed ? own_fopen(path, mode) : real_fopen64(path, mode);
}

STAND_IN(int, fclose, (FILE * file))
{
    if (enclosed)
        replace(files, file, NULL);
    return real_fclose(file);
}

STAND_IN(int, posix_memalign, (void **memory, size_t alignment, size_t bytes))
{
    const int fault =
        enclosed && bytes > MAX_ALLOCATION ? ENOMEM : real_posix_memalign(memory, alignment, bytes);
    if (enclosed && !fault)
        replace(blocks, NULL, *memory);
    return fault;
}

STAND_IN(void, free, (void *memory))
{
    if (enclosed)
        replace(blocks, memory, NULL);
    real_free(memory);
}

bool run_enclosed(void (*work)(void), const void *contents, size_t size)
{
    volatile bool finished = false;
    file_contents = contents;
    file_size = size;
    enclosed = true;
    if (setjmp(way_out) == 0) {
        work();
        finished = true;
    }
    enclosed = false;
    for (int i = 0; i < MAX_HELD; i++) {
        if (files[i])
            real_fclose(files[i]);
        real_free(blocks[i]);
        files[i] = blocks[i] = NULL;
    }
    return finished;
}

void report_finding(const char *condition)
{
    __sanitizer_report_error_summary(condition); /* standard error is closed while fuzzing */
    abort();
}
