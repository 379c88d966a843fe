"""Regions are made known to `torch.compile`'s tracer. The soak's `training.py` runs the real one."""

import sys

import pytest

TRACER = """
    from types import SimpleNamespace as Names
    class Variable:
        def __init__(self, value=None, source=None): pass
    class Null(Variable): pass
    class Builder:
        source, ids = None, {}
        _type_dispatch = classmethod(lambda cls: {int: None})
        _id_dispatch = classmethod(lambda cls: cls.ids)
        def install_guards(self, guard): pass
        def wrap(self, value):
            return (self._type_dispatch().get(type(value)) or self._id_dispatch()[id(value)])(self, value)
    source = Names(AttrSource=None)
    guards = Names(GuardBuilder=Names(TYPE_MATCH=1, ID_MATCH=2))
    variables = Names(
        builder=Names(VariableBuilder=Builder),
        ctx_manager=Names(NullContextVariable=Null),
        UserDefinedClassVariable=Variable,
    )
"""
TARE = "from tare import region"
TORCH = "import torch._dynamo as tracer"


def run(sh, tracer, source):
    sh.write("torch/__init__.py", "")
    sh.write("torch/_dynamo.py", tracer)
    return sh.check(sys.executable, sh.write("s.py", source)).stdout


@pytest.mark.parametrize("imports", [f"{TARE}; {TORCH}", f"{TORCH}; {TARE}"])
def test_the_tracer_sees_a_null_context_whichever_comes_first(sh, imports):
    source = f"""
        {imports}
        builder = tracer.Builder()
        for traced in builder.wrap(region("a")), builder.wrap(region).call_function(None, ["a"], {{}}):
            print(isinstance(traced, tracer.Null), traced.call_function(None, ["decorated"], {{}}))
        print(int in builder._type_dispatch(), type(tracer.__loader__).__name__)
    """
    assert run(sh, TRACER, source) == "True decorated\nTrue decorated\nTrue SourceFileLoader\n"


def test_torch_is_not_imported_and_an_unknown_tracer_is_left_alone(sh):
    assert run(sh, "", f"import sys; {TARE}; print('torch' in sys.modules); {TORCH}") == "False\n"
