"""A profiler and benchmark tool whose own weight is not in the reading.

with tare.profile() as profile:
    train()
print(profile)

print(tare.compare(old, new))
"""

# Importing `typing` for this flag would take longer than all the rest.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from tare._compare import Comparison, bench, compare
    from tare._magic import load_ipython_extension
    from tare._native import __version__
    from tare._profile import Profile, load, profile
    from tare._regions import no_profiling, region
else:
    _HOMES = {
        "Comparison": "_compare",
        "bench": "_compare",
        "compare": "_compare",
        "load_ipython_extension": "_magic",
        "__version__": "_native",
        "Profile": "_profile",
        "load": "_profile",
        "profile": "_profile",
        "no_profiling": "_regions",
        "region": "_regions",
    }

    def __getattr__(name: str) -> object:
        """Imports each part on first use."""
        if name == "dask":
            return __import__("tare.dask").dask
        if name not in _HOMES:
            raise AttributeError(f"module 'tare' has no attribute {name!r}")
        value = globals()[name] = getattr(__import__(f"tare.{_HOMES[name]}", fromlist=[name]), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})


__all__ = [
    "Comparison",
    "Profile",
    "__version__",
    "bench",
    "compare",
    "load",
    "load_ipython_extension",
    "no_profiling",
    "profile",
    "region",
]
