from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

from plant import PLANTED


def checksum(seed: int) -> int:
    return sum(number * seed % 7 for number in range(1_000_000))  # cause


if __name__ == "__main__":
    with (ThreadPoolExecutor if PLANTED else ProcessPoolExecutor)(16) as pool:
        list(pool.map(checksum, range(32)))
