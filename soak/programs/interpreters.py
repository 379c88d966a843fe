"""Starts, uses and ends subinterpreters, each with a GIL of its own."""

import concurrent.futures


def encode(count: int) -> int:
    # A function arrives in another interpreter without its globals.
    import json

    return sum(len(json.dumps({"number": number, "text": str(number) * 9})) for number in range(count))


if __name__ == "__main__":
    for _ in range(3):
        with getattr(concurrent.futures, "InterpreterPoolExecutor")(3) as pool:  # noqa: B009
            print(sum(pool.map(encode, [10_000] * 6)))
