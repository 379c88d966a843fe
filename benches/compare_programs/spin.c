/* Work in proportion to its argument. */
#include <stdint.h>
#include <stdlib.h>

int main(int count, char **words) {
    uint64_t state = 1;
    for (long steps = count > 1 ? atol(words[1]) : 0; steps > 0; steps--) {
        state = state * 6364136223846793005u + 1;
        __asm__ volatile("" : "+r"(state));
    }
    return 0;
}
