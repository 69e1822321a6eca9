/* The tilekey command. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "bench/base/errors.h"
#include "bench/cases/command.h"

static const command *const commands[] = {&info_command,     &explain_command, &run_command,
                                          &bench_command,    &sweep_command,   &tune_command,
                                          &calibrate_command};

static void print_usage(FILE *to)
{
    fprintf(to, "usage: tilekey COMMAND [OPERATOR] [OPTION...]\n\n");
    for (int i = 0; i < COUNT_OF(commands); i++)
        fprintf(to, "  %-10s %s\n", commands[i]->name, commands[i]->summary);
    fprintf(to, "\nEvery command takes --help and --json.\n\nexample: %s\n",
            explain_command.example);
}

static void dispatch(int argc, char **argv)
{
    if (strcmp(argv[0], "--help") == 0 || strcmp(argv[0], "-h") == 0 ||
        strcmp(argv[0], "help") == 0) {
        print_usage(stdout);
        return;
    }
    if (strcmp(argv[0], "--version") == 0) {
        printf("tilekey %s\n", tk_version());
        return;
    }
    for (int i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(argv[0], commands[i]->name) == 0) {
            static invocation v;
            parse_invocation(&v, commands[i], argc, argv);
            tk_error error;
            if (tk_tuning_status(&error) != TK_OK)
                caution("going on without TILEKEY_TUNING: %s", error.message);
            commands[i]->run(&v);
            return;
        }
    }
    die_of_usage("there is no command \"%s\"; see tilekey --help", argv[0]);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_USAGE;
    }
    signal(SIGXFSZ, SIG_IGN); /* a limit on file size is then an error like any other */
    dispatch(argc - 1, argv + 1);
    if (fflush(stdout) != 0 || ferror(stdout))
        die("cannot write the output: %s", strerror(errno));
    return 0;
}
