"""Runs each of programs/ on an NVIDIA GPU, and writes what CUPTI says into a folder. See README.md."""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

import nvidia

HERE = Path(__file__).resolve().parent
CUDA = Path(nvidia.__path__[0], "cu13")
PACKAGES = ["torch", "triton", "jax", "cupy-cuda13x", "nvidia-cuda-cupti"]
ALLOCATORS = {"expandable": "expandable_segments:True", "pooled": "backend:cudaMallocAsync"}


def events(log, program):
    found = []
    for line in log.splitlines():
        match line.split(" "):
            case ["cupti", api, pid]:
                found.append({"cupti": int(api), "pid": int(pid)})
            case ["call", name, *numbers]:
                fields = zip(["id", "correlation", "tid", "time_ns"], map(int, numbers), strict=True)
                found.append({"call": name, **dict(fields), "line": None})
            case ["buffer", tid, time_ns]:
                found.append({"buffer": True, "tid": int(tid), "time_ns": int(time_ns)})
            case ["record", data, *name]:
                found.append({"record": data, "name": " ".join(name)})
            case _ if frame := re.match(rf'  File "{re.escape(str(program))}", line (\d+)', line):
                found[-1]["line"] = found[-1]["line"] or int(frame[1])
    return found


def record(recorder, name, program, variables):
    log, program = recorder.with_name(f"{name}.log"), HERE / "programs" / f"{program}.py"
    variables = os.environ | variables | {"CUDA_INJECTION64_PATH": str(recorder), "RECORDER_LOG": str(log)}
    variables["CUPTI_LIBRARY"] = str(CUDA / "lib/libcupti.so.13")
    printed = subprocess.check_output([sys.executable, program], env=variables, text=True)
    gpu = subprocess.check_output(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"])
    head = {
        "program": program.name,
        "printed": json.loads(printed),
        "gpu": gpu.decode().strip(),
        "packages": {package: version(package) for package in PACKAGES},
    }
    lines = [json.dumps(it, separators=(",", ":")) + "\n" for it in [head, *events(log.read_text(), program)]]
    Path(sys.argv[1], f"{name}.jsonl").write_text("".join(lines))


with tempfile.TemporaryDirectory() as folder:
    recorder = Path(folder, "recorder.so")
    includes = [f"-I{CUDA}/include", "-I/usr/local/cuda/include"]
    subprocess.check_call(["cc", "-O2", "-shared", "-fPIC", *includes, HERE / "recorder.c", "-o", recorder])
    # Its times are held to the device's own, so it has the device to itself.
    record(recorder, "kernels", "kernels", {})
    jobs = [(name, name, {}) for name in ["training", "memory", "with_cupy", "with_jax"]]
    jobs += [(f"memory_{name}", "memory", {"PYTORCH_ALLOC_CONF": it}) for name, it in ALLOCATORS.items()]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda job: record(recorder, *job), jobs))
