"""Profiles the workers of a running Dask cluster. They need tare installed, but no shared disk."""

import contextlib
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

from distributed import WorkerPlugin

from tare._profile import Profile
from tare._recorder import Recorder

__all__ = ["profile"]

# By the plugin's name. Workers that share a process share its recording.
_recorders: dict[str, Recorder] = {}


class _Plugin(WorkerPlugin):
    """Starts recording on every worker, also on those that join later."""

    def __init__(self) -> None:
        self.name = f"tare-{uuid.uuid4().hex}"

    def setup(self, worker: object) -> None:
        if self.name not in _recorders:
            recorder = Recorder()
            recorder.start()
            _recorders[self.name] = recorder

    def teardown(self, worker: object) -> None:
        _stop(self.name)


def _stop(name: str) -> bytes | None:
    recorder = _recorders.pop(name, None)
    return recorder.stop() if recorder else None


@contextlib.contextmanager
def profile(client: Any, *, no_profiling: str | Iterable[str] = ()) -> Iterator[Profile]:
    """Profiles the workers of a `distributed.Client` for the length of a `with` block.

    The result is one `tare.Profile` with a process for each worker. Workers that left or died meanwhile
    are named in the warning `workers_missing`.
    """
    if client.asynchronous:
        raise ValueError("tare.dask.profile needs a synchronous client; make one with Client(address)")
    result, plugin = Profile(no_profiling=no_profiling), _Plugin()
    expected = set(client.nthreads())
    try:
        client.register_plugin(plugin)
        try:
            yield result
        finally:
            replies = client.run(_stop, plugin.name, on_error="return")
            missing = sorted(
                address
                for address in {*expected, *replies}
                if address not in replies or isinstance(replies[address], BaseException)
            )
            message = f"No profile came from {', '.join(missing)}. Keep the workers up until the block ends."
            files = [reply for reply in replies.values() if isinstance(reply, bytes)]
            result._finish(files, [("workers_missing", message)] if missing else [])
    finally:
        client.unregister_worker_plugin(plugin.name)
