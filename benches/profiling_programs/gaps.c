/* Reads the time stamp counter in a loop, and adds up the gaps in which it did not run. */
#include <stdint.h>
#include <time.h>
#include <x86intrin.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

/* The share of this many seconds that was lost. A turn takes under a hundred cycles.
   A gap of over 20 ms or so is the virtual machine's host, and would drown the rest. */
double lost(double seconds) {
    double end = now() + seconds;
    uint64_t first = __rdtsc(), last = first, gaps = 0, stalls = 0;
    while (now() < end)
        for (int turn = 0; turn < 100000; turn++) {
            uint64_t cycles = __rdtsc();
            if (cycles - last > 60000000) stalls += cycles - last;
            else if (cycles - last > 1000) gaps += cycles - last;
            last = cycles;
        }
    return (double)gaps / (last - first - stalls);
}
