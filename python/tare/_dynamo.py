"""Keeps regions out of the graphs of `torch.compile`, whose tracer gives up at a native type."""

from __future__ import annotations

import sys

from tare._native import region

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

TRACER = "torch._dynamo"


def introduce_regions() -> None:
    """Now if the tracer is loaded, and else as soon as the program has imported it."""
    if sys.modules.get(TRACER):
        _introduce()
    else:
        sys.meta_path.insert(0, _Watcher)


class _Watcher:
    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != TRACER:
            return None
        others = (finder for finder in sys.meta_path if finder is not cls and hasattr(finder, "find_spec"))
        spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec.loader)
        return spec  # type: ignore[no-any-return]


class _Loader:
    def __init__(self, real: Any) -> None:
        self.real = real

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self.real
        self.real.exec_module(module)
        _introduce()


def _introduce() -> None:
    """Has regions traced like `contextlib.nullcontext`, which also survives a break in the graph.

    PyTorch's public `substitute_in_graph` knows no contexts, so this uses the tables behind it.
    """
    try:
        variables: Any = sys.modules[TRACER].variables
        guards: Any = sys.modules[TRACER].guards.GuardBuilder
        attribute: Any = sys.modules[TRACER].source.AttrSource
        builder = variables.builder.VariableBuilder
        by_type, by_id = builder._type_dispatch, builder._id_dispatch
        context, user_class = variables.ctx_manager.NullContextVariable, variables.UserDefinedClassVariable
    except AttributeError:
        # A PyTorch that has moved them still runs the program.
        return

    class Region(context):  # type: ignore[misc, valid-type]
        def __init__(self, name: Any, **options: Any) -> None:
            super().__init__(**options)
            self.name = name

        def enter(self, tracer: Any) -> Any:
            return self

        def var_getattr(self, tracer: Any, name: str) -> Any:
            return self.name() if name == "name" else super().var_getattr(tracer, name)

        # The same, from PyTorch 2.14 on.
        def tp_getattro_impl(self, tracer: Any, name: str) -> Any:
            return self.name() if name == "name" else super().tp_getattro_impl(tracer, name)

        def call_function(self, tracer: Any, args: Any, kwargs: Any) -> Any:
            return args[0]

    class RegionClass(user_class):  # type: ignore[misc, valid-type]
        def call_function(self, tracer: Any, args: Any, kwargs: Any) -> Any:
            return Region(lambda: args[0] if args else kwargs["name"])

    def wrap_instance(self: Any, value: region) -> Any:
        self.install_guards(guards.TYPE_MATCH)
        # Built on use, since the graph then holds only for that name.
        return Region(
            lambda: builder(self.tx, attribute(self.source, "name"))(value.name), source=self.source
        )

    def wrap_class(self: Any, value: type) -> Any:
        self.install_guards(getattr(guards, "CLASS_MATCH", guards.ID_MATCH))
        return RegionClass(value, source=self.source)

    by_id()[id(region)] = wrap_class
    # There is a table for each setting of the tracer's, and it is made on first use.
    builder._type_dispatch = staticmethod(lambda: {**by_type(), region: wrap_instance})
