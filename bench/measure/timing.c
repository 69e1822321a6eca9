#include "bench/measure/timing.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static volatile sig_atomic_t interrupt_seen;

static void note_interrupt(int number)
{
    (void)number;
    interrupt_seen = 1;
}

void catch_interrupts(void)
{
    const struct sigaction once = {.sa_handler = note_interrupt,
                                   .sa_flags = (int)(SA_RESETHAND | SA_RESTART)};
    sigaction(SIGINT, &once, NULL);
}

bool interrupted(void)
{
    return interrupt_seen;
}

void exit_if_interrupted(int done, int total)
{
    if (!interrupted())
        return;
    fflush(stdout);
    fprintf(stderr, "tilekey: interrupted; %d of %d cases were measured, and are kept\n", done,
            total);
    exit(128 + SIGINT);
}

void measure(subject *subjects, int count, double seconds, int min_rounds, bool warm)
{
    for (int i = 0; i < count; i++)
        start_sampling(&subjects[i], warm);
    const double end = now() + seconds;
    for (int round = 0;
         round < MAX_SAMPLES && (round < min_rounds || (now() < end && !interrupted())); round++)
        for (int i = 0; i < count; i++)
            take_sample(&subjects[i], warm, NULL);
}

void show_progress(const char *label, int done, int total, double started)
{
    enum { WIDTH = 20 };
    if (!isatty(STDERR_FILENO))
        return;
    fputs("\r\033[K", stderr);
    if (!label)
        return;
    fprintf(stderr, "[%-*.*s] %d/%d", WIDTH, WIDTH * done / total, "====================", done,
            total);
    if (done > 0)
        fprintf(stderr, ", %.0f s left", (now() - started) / done * (total - done));
    fprintf(stderr, "  %.36s", label);
}
