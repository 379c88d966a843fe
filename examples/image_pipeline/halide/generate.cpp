// Compiles an unsharp mask whose six inner stages are scalar into BUILD.a, or Halide's runtime into runtime.o.
// Usage: generate plain|profiled|no_profiling|runtime
#include "Halide.h"

using namespace Halide;

static void compile(const std::string &build) {
    ImageParam frame(Float(32), 3, "frame");
    Var x("x"), y("y");
    Func red("red"), green("green"), blue("blue"), grey("grey"), blur_x("blur_x"), blur_y("blur_y");
    Func detail("detail"), boost("boost"), tone("tone"), out("out");

    red(x, y) = 0.299f * frame(x, y, 0);
    green(x, y) = 0.587f * frame(x, y, 1);
    blue(x, y) = 0.114f * frame(x, y, 2);
    grey(x, y) = red(x, y) + green(x, y) + blue(x, y);
    blur_x(x, y) = 0.3f * grey(x, y) + 0.4f * grey(x + 1, y) + 0.3f * grey(x + 2, y);
    blur_y(x, y) = 0.3f * blur_x(x, y) + 0.4f * blur_x(x, y + 1) + 0.3f * blur_x(x, y + 2);
    detail(x, y) = grey(x + 1, y + 1) - blur_y(x, y);
    boost(x, y) = 0.3f * detail(x, y);
    tone(x, y) = grey(x + 1, y + 1) + boost(x, y);
    out(x, y) = 0.8f * tone(x, y) + 0.2f;

    Var strip("strip");
    out.split(y, strip, y, 4).parallel(strip);
    grey.compute_at(out, strip);
    for (Func blur : {blur_x, blur_y}) blur.compute_at(out, strip).vectorize(x, 8);
    for (Func channel : {red, green, blue}) channel.compute_at(grey, x);
    for (Func step : {detail, boost, tone}) step.compute_at(out, x);
    if (build == "no_profiling") {
        for (Func small : {red, green, blue, detail, boost, tone}) small.no_profiling();
    }

    Target target = get_host_target().with_feature(Target::NoRuntime);
    if (build != "plain") target.set_feature(Target::Profile);
    out.compile_to_static_library(build, {frame}, "sharpen", target);
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    if (std::string(argv[1]) == "runtime") {
        compile_standalone_runtime("runtime.o", get_host_target());
    } else {
        compile(argv[1]);
    }
}
