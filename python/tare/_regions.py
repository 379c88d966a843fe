"""Regions and `no_profiling`."""

from __future__ import annotations

from tare._dynamo import introduce_regions
from tare._native import fold, region

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import AsyncGenerator, Callable, Generator
    from typing import Any, TypeVar

    Marked = TypeVar("Marked")

__all__ = ["no_profiling", "region"]


def no_profiling(function: Marked) -> Marked:
    """Bill a function to its callers. It is returned as it is, so calling it costs nothing more."""
    layer: Any = getattr(function, "fget", None) or getattr(function, "__func__", function)
    codes = []
    while layer is not None:
        codes += [layer.__code__] if hasattr(layer, "__code__") else []
        layer = getattr(layer, "__wrapped__", None)
    if not codes:
        raise TypeError(f"tare.no_profiling marks a Python function, and {function!r} is none")
    # The innermost only: a decorator's wrapper shares its code with all that it wraps.
    fold(codes[-1].co_qualname, codes[-1].co_filename, codes[-1].co_firstlineno)
    return function


# What `torch.compile` traces in its place, where a compiled function marks one of its own.
no_profiling._torchdynamo_inline = lambda function: function  # type: ignore[attr-defined]
introduce_regions()


def decorate(stage: region, function: Any) -> Any:
    """The function in a region, which for a generator or coroutine covers its run and not its creation."""
    import functools
    import inspect

    if isinstance(function, staticmethod | classmethod):
        return type(function)(decorate(stage, function.__func__))
    if not callable(function) or isinstance(function, type):
        raise TypeError(f"{stage!r} decorates a function, and {function!r} is none")

    def call(*args: Any, **kwargs: Any) -> Any:
        with stage:
            return function(*args, **kwargs)

    def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        with stage:
            return (yield from function(*args, **kwargs))

    async def wait(*args: Any, **kwargs: Any) -> Any:
        with stage:
            return await function(*args, **kwargs)

    async def generate_async(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        with stage:
            inner = function(*args, **kwargs)
            step = inner.asend(None)
            while True:
                try:
                    item = await step
                except StopAsyncIteration:
                    return
                try:
                    step = inner.asend((yield item))
                except GeneratorExit:
                    await inner.aclose()
                    raise
                except BaseException as error:
                    step = inner.athrow(error)

    wrapper: Callable[..., Any] = call
    if inspect.isgeneratorfunction(function):
        wrapper = generate
    elif inspect.iscoroutinefunction(function):
        wrapper = wait
    elif inspect.isasyncgenfunction(function):
        wrapper = generate_async
    # `torch.compile` keeps its graphs with the code, and gives up on code that has had eight.
    wrapper.__code__ = wrapper.__code__.replace()
    return functools.wraps(function)(no_profiling(wrapper))
