// Runs one build of the pipeline and prints a grid of its pixels. Halide's own report goes to stderr.
#include <cstdio>
#include <cstdlib>

#include "HalideBuffer.h"

extern "C" int sharpen(halide_buffer_t *frame, halide_buffer_t *out);

int main() {
    halide_set_custom_print([](void *, const char *text) { std::fputs(text, stderr); });
    Halide::Runtime::Buffer<float> frame(1202, 802, 3), out(1200, 800);
    unsigned state = 1;
    frame.for_each_value([&](float &value) { value = (state = state * 1664525 + 1013904223) / 0x1p32f; });

    for (int frames = std::getenv("TARE_SMALL") ? 10 : 100; frames > 0; frames--) {
        if (sharpen(frame, out) != 0) return 1;
    }
    for (int y = 0; y < out.height(); y += 17) {
        for (int x = 0; x < out.width(); x += 17) std::printf("%.9g\n", out(x, y));
    }
}
