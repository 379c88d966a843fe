"""One wheel serves every CPython with the GIL. A free-threaded one needs its own."""

import sysconfig

from setuptools import setup

is_free_threaded = sysconfig.get_config_var("Py_GIL_DISABLED")
setup(options={} if is_free_threaded else {"bdist_wheel": {"py_limited_api": "cp311"}})
