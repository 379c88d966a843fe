/* `stages cost` prints what a probe adds to a loop, in nanoseconds of CPU time.
 * `stages free|paced FRAMES` runs two stages, back to back or at 50 Hz, and prints the first one's share. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tare.h"

#define TURNS 50000000

static double read_clock(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static double now(void) { return read_clock(CLOCK_MONOTONIC); }
static double cpu(void) { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

static double work(double seconds) {
    double start = now();
    while (now() < start + seconds) {}
    return now() - start;
}

static double probe_ns(void) {
    double start = cpu();
    for (int turn = 0; turn < TURNS; turn++) __asm__ volatile("" : : "r"(turn) : "memory");
    double middle = cpu();
    for (int turn = 0; turn < TURNS; turn++) {
        TARE_REGION("turn");
        __asm__ volatile("" : : "r"(turn) : "memory");
    }
    return 1e9 * (cpu() - middle - (middle - start)) / TURNS;
}

static double first_share(int frames, int is_paced) {
    double first = 0, second = 0;
    struct timespec next;
    clock_gettime(CLOCK_MONOTONIC, &next);
    while (frames--) {
        { TARE_REGION("first"); first += work(0.003); }
        { TARE_REGION("second"); second += work(0.005); }
        if ((next.tv_nsec += 20000000) >= 1000000000) next.tv_sec++, next.tv_nsec -= 1000000000;
        if (is_paced) clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
    }
    return first / (first + second);
}

int main(int count, char **words) {
    printf("%f\n", count == 2 ? probe_ns() : first_share(atoi(words[2]), !strcmp(words[1], "paced")));
}
