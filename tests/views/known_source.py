"""A saved profile with source text, whose every line's figures are known."""

from known_times import Timed

APP = """\
import frames

def load(path):
    # Slow on a cold disk.
    text = read(path)

    return größe(text) + frames.parse(text)

def main():
    for path in PATHS:
        load(path)
    load("</script><b id=planted>")
    dot(1, 2)
"""
FILES = {
    "app": {"file": "/src/app.py", "language": "python"},
    "twin": {"file": "/src/other/app.py", "language": "python"},
    "frames": {"file": "/site-packages/frames/io.py", "language": "python", "home": {"package": "frames"}},
    "importer": {"file": "<frozen importlib._bootstrap>", "language": "python", "home": "standard"},
    "c": {"file": "/src/dot.c"},
    "libc": {"file": "/lib/libc.so.6", "home": "system"},
}


class Sourced(Timed):
    """A frame is a key of `FILES`, a function, its first line, a line, and perhaps an expression."""

    def site(self, frame):
        if frame not in self.names:
            self.names[frame] = len(self.names)
            file, name, first, line, *expression = frame
            functions, function = self.data["functions"], {"name": name, "line": first, **FILES[file]}
            functions += [function] * (function not in functions)
            site = {
                "function": functions.index(function),
                "line": line,
                "expression": next(iter(expression), None),
            }
            self.data["sites"].append(site)
        return self.names[frame]


def program():
    """Line 7 has 6 of ten CPU seconds, and line 5 waits for 12. Another `app.py` has a line 7 too."""
    run = Sourced(["MainThread", "helper"])
    top = ("app", "<module>", 1, 40, "main()")
    loop, once = ([top, ("app", "main", 9, line, "load(path)")] for line in (11, 12))
    parse = [("app", "load", 3, 7, "frames.parse(text)"), ("frames", "parse", 1, 2)]
    parse += [("frames", f"layer_{n}", 10 * n, 10 * n + 1) for n in range(1, 5)]
    parse += [("frames", "scan", 90, 95, "find(text)"), ("libc", "memchr", None, None)]
    run.at(0, 4000, loop + parse).at(4000, 5000, once + parse)
    run.at(5000, 6000, [*once, ("app", "load", 3, 7, "größe(text)")])
    run.at(6000, 8000, [top, ("app", "main", 9, 13, "dot(1, 2)"), ("c", "dot", 20, 22)])
    read = [*loop, ("app", "load", 3, 5, "read(path)")]
    run.at(8000, 8500, read).at(8500, 20_500, read, "wait_ns").holds(read, {1: 64})
    run.at(0, 1500, [("twin", "serve", 6, 7, "answer()")], thread=1)
    lines = dict(enumerate(APP.splitlines(), 1))
    # Blank lines between functions are in no function.
    del lines[2], lines[8]
    c = ["double dot(int a, int b) {", "\tdouble sum = 0;", "\tsum += a * b;", "}"]
    run.data["sources"] = {
        "/src/app.py": lines | {39: 'if __name__ == "__main__":', 40: "    main()"},
        "/src/dot.c": dict(enumerate(c, 20)),
    }
    return run
