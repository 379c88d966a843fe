/* LeakSanitizer traces its own process for each check, and fails if another tracer has a thread. */
#include <sanitizer/lsan_interface.h>
#include <stdio.h>

int main(void) {
    int leaks = 0;
    for (int turn = 0; turn < 100; turn++) {
        for (volatile int step = 0; step < 1000000; step++) {}
        leaks += __lsan_do_recoverable_leak_check();
    }
    printf("%d leaks\n", leaks);
}
