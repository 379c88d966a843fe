// What the C++ programs share: see plant.py.
#include <cstdlib>

inline const bool planted = *std::getenv("PLANTED") == '1';

[[gnu::noinline]] inline void work(long milliseconds) {
    for (long step = 0; step < milliseconds * 1000000; step++) asm volatile("");
}
