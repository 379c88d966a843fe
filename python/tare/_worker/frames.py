"""Takes apart the tables and arrays of polars, Arrow, xarray and torch by their values, not their storage."""

import importlib
import importlib.util
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from .lazy import is_instance


class Parts(NamedTuple):
    """A value as its title, and its parts with the step that leads to each."""

    title: str
    parts: Iterable[tuple[str, Any]]


class _Column(NamedTuple):
    dtype: str
    # A NumPy array or a list.
    values: Any
    # Beside an array, which has no place for them.
    nulls: Any = None


def taken_apart(value: Any, ignore_order: bool) -> Parts | None:
    """Nothing for a value of another library."""
    if is_instance(value, "polars", "DataFrame"):
        columns = [(f"[{column.name!r}]", _polars(column)) for column in value.get_columns()]
        return _table("a polars DataFrame", columns, ignore_order)
    if is_instance(value, "polars", "Series"):
        return _table(f"a polars Series named {value.name!r}", [("", _polars(value))], ignore_order)
    if is_instance(value, "pyarrow", "Table", "RecordBatch"):
        named = zip(value.schema.names, value.columns, strict=True)
        return _table("an Arrow table", [(f"[{name!r}]", _arrow(data)) for name, data in named], ignore_order)
    if is_instance(value, "pyarrow", "Array", "ChunkedArray"):
        return _table("an Arrow array", [("", _arrow(value))], ignore_order)
    if is_instance(value, "pyarrow", "Scalar"):
        return Parts(f"an Arrow scalar of {value.type}", [("", value.as_py())])
    if is_instance(value, "torch", "Tensor"):
        return _tensor(value.detach().cpu())
    return _xarray(value)


def in_row_order(value: Any) -> Any:
    """A pandas frame or series with sorted rows. Labels go with their rows, unless they only number them."""
    index = value.index
    if index.names == [None] and index.dtype.kind in "iu" and sorted(index) == list(range(len(index))):
        labels = []
    else:
        labels = [index.get_level_values(level) for level in range(index.nlevels)]
    columns = [column for _, column in value.items()] if value.ndim == 2 else [value]
    arrays = [column.to_numpy() for column in [*labels, *columns]]
    order = _row_order([array if array.dtype.kind in "biufmM" else array.tolist() for array in arrays])
    ordered = value.take(order) if arrays else value
    return ordered if labels else ordered.reset_index(drop=True)


def _numpy() -> Any:
    """Whether it is installed decides, and not whether it is imported: that may differ between the sides."""
    return importlib.util.find_spec("numpy") and importlib.import_module("numpy")


def _polars(series: Any) -> _Column:
    dtype = str(series.dtype)
    if _numpy() and re.match(r"(U?Int|Float)(8|16|32|64)$|Date|Duration", dtype):
        filled = series if series.dtype.is_temporal() else series.fill_null(0)
        return _Column(dtype, filled.to_numpy(), series.is_null().to_numpy())
    if series.dtype.is_temporal():
        return _Column(dtype, _exact(series.to_physical()))
    return _Column(dtype, series.to_list())


def _arrow(data: Any) -> _Column:
    types = importlib.import_module("pyarrow").types
    # A list's items have a name, which depends on where it was read from.
    dtype = re.sub(r"list<\w+: ", "list<", str(data.type))
    is_number = types.is_integer(data.type) or types.is_floating(data.type)
    is_time = types.is_timestamp(data.type) or types.is_duration(data.type) or types.is_date(data.type)
    if (numpy := _numpy()) and (is_number or is_time):
        filled = data.fill_null(0) if is_number and data.null_count else data
        return _Column(dtype, numpy.asarray(filled), numpy.asarray(data.is_null()))
    if types.is_time(data.type):
        return _Column(dtype, _exact(data.cast(f"int{data.type.bit_width}").to_pylist()))
    return _Column(dtype, data.to_pylist())


def _exact(ticks: Iterable[int | None]) -> list[Any]:
    """Python's own times have no nanoseconds, and plain numbers would be given a tolerance."""
    return [None if tick is None else Decimal(tick) for tick in ticks]


def _table(title: str, columns: list[tuple[str, _Column]], ignore_order: bool) -> Parts:
    keys = [part for _, column in columns for part in (column.nulls, column.values) if part is not None]
    order = _row_order(keys) if ignore_order and keys else None

    def ordered(values: Any) -> Any:
        if order is None:
            return values
        return [values[row] for row in order] if isinstance(values, list) else values[order]

    def parts(column: _Column) -> Parts:
        nulls = [] if column.nulls is None else [(".is_null", ordered(column.nulls))]
        return Parts(f"dtype {column.dtype}", [("", ordered(column.values)), *nulls])

    return Parts(title, ((step, parts(column)) for step, column in columns))


def _row_order(columns: Sequence[Any]) -> Any:
    """The same order for equal rows. Floats count last, and rounded at first: they may be only close."""
    exact, rounded, rest = [], [], []
    for values in columns:
        if not isinstance(values, list):
            if values.dtype.kind != "f":
                exact.append(values)
                continue
            fractions, exponents = _numpy().frexp(values.astype("f8"))
            rounded.append(_numpy().ldexp(fractions.round(5), exponents))
            rest.append(values)
        elif {float, list, dict}.isdisjoint(map(type, values)):
            exact.append(_ranks(map(repr, values)))
        else:
            rounded.append(_ranks(repr(_rounded(value)) for value in values))
            rest.append(_ranks(map(repr, values)))
    keys = [*exact, *rounded, *rest]
    if keys and (numpy := _numpy()):
        return numpy.lexsort(keys[::-1])
    rows = list(zip(*keys, strict=True))
    return sorted(range(len(rows)), key=rows.__getitem__)


def _rounded(value: Any) -> Any:
    if isinstance(value, list | dict):
        return [_rounded(item) for item in (value.values() if isinstance(value, dict) else value)]
    return f"{value + 0.0:.5g}" if isinstance(value, float) else value


def _ranks(texts: Iterable[str]) -> list[int]:
    listed = list(texts)
    ranks = {text: rank for rank, text in enumerate(sorted(set(listed)))}
    return [ranks[text] for text in listed]


def _tensor(tensor: Any) -> Parts:
    if tensor.is_nested:
        return Parts("a nested tensor", [("", list(tensor.unbind()))])
    title = f"a tensor of {tensor.dtype} and shape {tuple(tensor.shape)}"
    if "sparse" in str(tensor.layout):
        entries = tensor.to_sparse_coo().coalesce()
        return Parts(f"{title}, sparse", [(".indices", entries.indices()), (".values", entries.values())])
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    elif tensor.is_floating_point() and tensor.element_size() < 4:
        # NumPy has few of the short kinds.
        tensor = tensor.float()
    return Parts(title, [("", tensor.numpy(force=True) if _numpy() else tensor.tolist())])


def _xarray(value: Any) -> Parts | None:
    if is_instance(value, "xarray", "Variable"):
        return Parts(f"dimensions {value.dims}", [("", value.values), (".attrs", value.attrs)])
    if is_instance(value, "xarray", "DataArray"):
        parts = [("", value.variable), (".coords", dict(value.coords.variables))]
        return Parts(f"a DataArray named {value.name!r}", parts)
    if is_instance(value, "xarray", "Dataset"):
        data = {name: value.variables[name] for name in value.data_vars}
        return Parts(
            "a Dataset", [("", data), (".coords", dict(value.coords.variables)), (".attrs", value.attrs)]
        )
    if is_instance(value, "xarray", "DataTree"):
        return Parts("a DataTree", [("", value.to_dict())])
    return None
