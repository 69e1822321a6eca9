/* Tuning files. One that is accepted is the same after being written and read again. */
#include <stdlib.h>

#include "dispatch/target.h"
#include "dispatch/tuning/tuning_text.h"
#include "tests/fuzz/enclosure.h"

static bool read_text(tuning *t, char *text, size_t size)
{
    tk_error error = {0};
    FILE *file = fmemopen(text, size, "r");
    t->count = 0;
    t->calibrated = false;
    const tk_status status = tk_read_tuning(t, file, "any", &error);
    fclose(file);
    REQUIRE(status == error.status && (status == TK_OK || strncmp(error.message, "line ", 5) == 0));
    return status == TK_OK;
}

static void check_text(char *text, size_t size)
{
    tuning *first = calloc(1, FULL_TUNING_BYTES), *second = calloc(1, FULL_TUNING_BYTES);
    if (first && second && read_text(first, text, size)) {
        char *written;
        FILE *old = fmemopen(text, size, "r"), *file = open_memstream(&written, &size);
        tk_rewrite_tuning(file, first, old);
        fclose(old);
        fclose(file);
        REQUIRE(read_text(second, written, size) && second->count == first->count);
        REQUIRE(memcmp(first->entries, second->entries,
                       (size_t)first->count * sizeof *first->entries) == 0);
        for (int i = 0; first->calibrated && i < COST_COUNT; i++)
            REQUIRE(*cost_at(&first->costs, i) == *cost_at(&second->costs, i));
        free(written);
    }
    free(first);
    free(second);
}

/* The input is tried as a whole file, and as the entries of one. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char text[2048];
    check_text((char *)data, size);
    char entries[1024] = "";
    memcpy(entries, data, (size_t)min64((int64_t)size, sizeof entries - 1));
    snprintf(text, sizeof text, "tilekey tuning 2\ncpu any\n%s\nend\n", entries);
    check_text(text, strlen(text));
    return 0;
}
