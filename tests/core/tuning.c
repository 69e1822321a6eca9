/* Tuning files that are damaged, and saves that fail. tests/command has the usual cases. */
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dispatch/tuning/tuning.h"
#include "dispatch/tuning/tuning_text.h"
#include "tests/harness/corpus.h"
#include "tests/harness/harness.h"

static tuning *table;

static void assert_says(tk_status status, const tk_error *error, const char *words)
{
    if (status == TK_OK || !strstr(error->message, words))
        FAIL_TEST("wanted \"%s\", but got \"%s\"", words, status ? error->message : "success");
}

static tk_status read_text(const char *start, const char *rest, tk_error *error)
{
    char text[2048];
    FILE *file = fmemopen(text, (size_t)snprintf(text, sizeof text, "%s%s", start, rest), "r");
    const tk_status status = tk_read_tuning(table, file, "any", error);
    fclose(file);
    return status;
}

#define START "tilekey tuning 1\ncpu any\n"

TEST(each_bad_field_is_named)
{
    static const char *const cases[][2] = {
        {"gemm 0 4 portable 1 rows 1 1", "no operator \"gemm\""},
        {"addr 0xg 4 portable 1 rows 1 1", "is not a key"},
        {"addr 0x10000 4 portable 1 rows 1 1", "is not a key"},
        {"addr 0 0 portable 1 rows 1 1", "powers of two"},
        {"addr 0 4y4 portable 1 rows 1 1", "powers of two"},
        {"addr 0 288230376151711744 portable 1 rows 1 1", "powers of two"},
        {"addr 0 1x1x1x1x1x1x1x1x1 portable 1 rows 1 1", "powers of two"},
        {"addr 0 4 vax 1 rows 1 1", "no target \"vax\""},
        {"addr 0 4 portable 1025 rows 1 1", "threads is \"1025\""},
        {"addr 0 4 portable 1 rows 2b 1", "blocks is \"2b\""},
        {"addr 0 4 portable 1 rows 1 0", "the tile is \"0\""},
        {"a b c d e f g h i j k l m n o p q r s t u v w x y z a b c d e f g", "an entry has 8"},
        {"end of it", "an entry has 8"},
    };
    tk_error error;
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_says(read_text(START, cases[i][0], &error), &error, cases[i][1]);
    assert_says(read_text("tilekey tuning 1\n", "", &error), &error, "cut short");
    assert_says(tk_load_tuning(".", &error), &error, "Is a directory");
    assert_says(tk_load_tuning("missing.txt", &error), &error, "No such file");
}

TEST(costs_are_read_by_name_and_the_others_keep_their_defaults)
{
    static const char *const start = "tilekey tuning 2\ncpu any\n";
    tk_error error;
    for (int i = 0; i < COST_COUNT; i++)
        assert_non_null(tk_cost_names[i]);
    assert_says(read_text(start, "cost launch", &error), &error, "a name and a whole number");
    assert_says(read_text(start, "cost launch 1,5", &error), &error, "a name and a whole number");
    assert_says(read_text(start, "cost launch 1.5", &error), &error, "launch is \"1.5\"");
    assert_says(read_text(start, "cost lunch 15", &error), &error, "no cost \"lunch\"");
    assert_says(read_text(START, "cost launch 15", &error), &error, "an entry has 8");
    assert_false(table->calibrated);
    assert_int_equal(read_text(start, "cost rope.head 1500\nend", NULL), TK_OK);
    assert_true(table->calibrated && table->costs.rope.head == 1.5);
    assert_true(table->costs.launch == tk_default_costs.launch);
}

TEST(a_long_line_is_refused_wherever_it_is)
{
    static const char *const starts[] = {"", "tilekey tuning 1\n", START, START "end\n"};
    char line[600] = "";
    memset(line, 'a', sizeof line - 1);
    tk_error error;
    for (int i = 0; i < COUNT_OF(starts); i++)
        assert_says(read_text(starts[i], line, &error), &error, "too long");
}

TEST(a_full_table_takes_no_more)
{
    tk_error error;
    table->count = MAX_TUNING_ENTRIES;
    assert_says(read_text(START, "addr 0 4 portable 1 rows 1 1\nend", &error), &error,
                "at most 2048");
    assert_int_equal(table->count, MAX_TUNING_ENTRIES);
}

TEST(a_save_that_fails_leaves_the_old_file)
{
    static example e;
    cook_from_corpus(&e, 0, false);
    const tk_plan sound = plan_example(&e, (tk_options){.threads = 3, .blocks = 5});
    tk_plan failed;
    tk_error error;
    assert_int_not_equal(tk_plan_operator(&failed, e.op, NULL, NULL, NULL), TK_OK);
    remove("kept.txt");
    assert_int_equal(tk_save_tuning("kept.txt", &sound, 1, NULL), TK_OK);

    assert_says(tk_save_tuning(NULL, &sound, 1, &error), &error, "NULL");
    assert_says(tk_save_tuning("kept.txt", NULL, 1, &error), &error, "NULL");
    assert_says(tk_save_tuning("kept.txt", &failed, 1, &error), &error, "plans[0]");
    assert_says(tk_save_tuning("missing/kept.txt", &sound, 1, &error), &error, "No such file");
    assert_says(tk_save_tuning("kept.txt/kept.txt", &sound, 1, &error), &error, "Not a directory");
    char longest[256] = "";
    memset(longest, 'a', sizeof longest - 1); /* the temporary file's name is longer still */
    assert_int_equal(tk_save_tuning(longest, &sound, 1, NULL), TK_ERROR_ARGUMENT);
    assert_int_not_equal(access(longest, F_OK), 0);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(const struct rlimit){16, usual.rlim_max});
    const tk_status status = tk_save_tuning("kept.txt", &sound, 1, &error);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_says(status, &error, "too large");

    assert_int_equal(tk_load_tuning("kept.txt", NULL), TK_OK);
    remove("kept.txt");
    tk_plan planned = plan_example(&e, (tk_options){.threads = 3});
    assert_true(tk_plan_is_tuned(&planned));
    assert_int_equal(tk_plan_blocks(&planned), 3); /* so that a block for each thread is all */
    planned = plan_example(&e, (tk_options){.tile_bytes = 64});
    assert_false(tk_plan_is_tuned(&planned));
}

TEST(saving_costs_again_keeps_the_user_s_own_lines)
{
    char text[8192] = "";
    FILE *file = fopen("costs.txt", "w");
    fprintf(file, "tilekey tuning 2\ncpu %s\n\ncost launch 5 # mine\n", tk_cpu_name());
    fputs("addr 0 2x2x2x2x2x2x2x2 portable 1 rows 1 1\nend\n# the last word", file);
    fclose(file);
    costs measured = tk_default_costs;
    measured.launch = 7;
    assert_int_equal(tk_save_costs("costs.txt", &measured, NULL), TK_OK);

    file = fopen("costs.txt", "r");
    assert_in_range(fread(text, 1, sizeof text - 1, file), 1, sizeof text - 2);
    fclose(file);
    const char *launch = strstr(text, "\n\ncost launch 7000 # mine\n");
    assert_non_null(launch);
    assert_null(strstr(launch + 3, "cost launch"));
    assert_non_null(strstr(text, " 2x2x2x2x2x2x2x2 portable"));
    assert_non_null(strstr(text, "end\n# the last word\n"));

    assert_int_equal(tk_load_tuning("costs.txt", NULL), TK_OK);
    remove("costs.txt");
    assert_int_equal(tk_forget_choices(NULL), TK_OK);
    assert_true(tk_current_tuning()->count == 0 && tk_current_tuning()->costs.launch == 7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_bad_field_is_named),
        cmocka_unit_test(costs_are_read_by_name_and_the_others_keep_their_defaults),
        cmocka_unit_test(a_long_line_is_refused_wherever_it_is),
        cmocka_unit_test(a_full_table_takes_no_more),
        cmocka_unit_test(a_save_that_fails_leaves_the_old_file),
        cmocka_unit_test(saving_costs_again_keeps_the_user_s_own_lines),
    };
    table = calloc(1, FULL_TUNING_BYTES);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
