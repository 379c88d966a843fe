"""The standard library's pools, with each way to start a process, and asyncio's children."""

import ast
import asyncio
import multiprocessing
import textwrap
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def work(seed: int) -> int:
    return zlib.crc32(ast.unparse(ast.parse(Path(textwrap.__file__).read_text())).encode(), seed)


async def child() -> bytes:
    process = await asyncio.create_subprocess_exec("echo", "child", stdout=asyncio.subprocess.PIPE)
    return (await process.communicate())[0]


if __name__ == "__main__":
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(2) as processes:
            print(method, sum(processes.map(work, range(8))))
    with ThreadPoolExecutor(4) as threads:
        print(sum(threads.map(work, range(16))))
    # In debug mode asyncio complains of slow steps, which depends on the load.
    print(asyncio.run(child(), debug=False))
