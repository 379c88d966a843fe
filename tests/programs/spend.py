"""Uses a known amount of the calling thread's CPU time."""

import time


def turns(seconds):
    """Yields until the thread has used that much.

    Reading the CPU clock lets the scheduler end the thread's slice. On a crowded machine a loop that keeps
    reading it therefore runs between the ticks, and can go unsampled for 0.4 s. The wall clock has no such
    effect, and never runs slower.
    """
    end = time.thread_time() + seconds
    while (left := end - time.thread_time()) > 0:
        soonest = time.monotonic() + left
        while time.monotonic() < soonest:
            yield
    # A virtual machine can stall for 0.1 s and count that as CPU time. `Shell.about` reads this.
    if left < -0.005:
        with open("overshoots", "a") as file:
            file.write(f"{-left}\n")


def spend(seconds):
    for _ in turns(seconds):
        sum(range(10_000))
