"""Compiles the C++ shim for the installed PyTorch, whose c10d has no stable ABI."""

import fcntl
import hashlib
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from types import ModuleType

import torch

from covey._paths import native_folder

_MODULE = "covey_shim"
_SOURCES = Path(__file__).parent / "shim"
_TORCH = Path(torch.__file__).parent


def _cached_file() -> Path:
    digest = hashlib.sha256(f"{torch.version.git_version} {_flags()}".encode())
    for source in [*sorted(_SOURCES.iterdir()), native_folder() / "include" / "covey.h"]:
        digest.update(source.read_bytes())
    caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    folder = Path(os.environ.get("TORCH_EXTENSIONS_DIR") or caches).expanduser() / "covey"
    suffix = sysconfig.get_config_var("EXT_SUFFIX")
    return folder / f"torch-{torch.__version__}-{digest.hexdigest()[:16]}{suffix}"


def _flags() -> list[str]:
    standard = "c++20" if torch.__version__ >= "2.12.0.dev" else "c++17"
    abi = int(torch.compiled_with_cxx11_abi())
    return [f"-std={standard}", f"-D_GLIBCXX_USE_CXX11_ABI={abi}", "-fvisibility=hidden", "-O2"]


def include_flags() -> list[str]:
    """How to read the shim's sources."""
    folders = [_TORCH / "include", sysconfig.get_path("include"), native_folder() / "include"]
    return [*_flags(), *(word for folder in folders for word in ("-isystem", str(folder)))]


def _find_compiler() -> list[str]:
    compiler = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    version = sysconfig.get_python_version()
    if not shutil.which(compiler[0]):
        lack, debian, fedora = f'a C++ compiler ("{compiler[0]}")', "g++", "gcc-c++"
    elif not Path(sysconfig.get_path("include"), "Python.h").is_file():
        lack, debian, fedora = "Python's headers", f"python{version}-dev", f"python{version}-devel"
    else:
        return compiler
    raise RuntimeError(
        f"Covey compiles its backend once for each PyTorch, and lacks {lack}. Run "
        f"`sudo apt-get install {debian}` or `sudo dnf install {fedora}`. Or run "
        "`python -m covey.torch` on a like machine that has it, and copy the file that it names."
    )


def _compile(target: Path) -> None:
    compiler = _find_compiler()
    print(
        f"Covey: compiling its backend for PyTorch {torch.__version__} into {target.parent}. "
        "This happens once, and takes about a minute.",
        file=sys.stderr,
        flush=True,
    )
    # As one unit, since nearly all the time goes into PyTorch's headers.
    unit = "".join(f'#include "{source.name}"\n' for source in sorted(_SOURCES.glob("*.cc")))
    libraries = ["-lc10", "-ltorch_cpu", "-ltorch_python", "-l:libcovey.so.1", "-ldl"]
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        made = Path(folder) / target.name
        command = [*compiler, *include_flags(), "-shared", "-fPIC", "-iquote", str(_SOURCES)]
        command += ["-x", "c++", "-", "-o", str(made), f"-L{_TORCH / 'lib'}"]
        command += [f"-L{native_folder() / 'lib'}", *libraries]
        result = subprocess.run(command, input=unit, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            raise RuntimeError(
                f"Covey could not compile its backend for PyTorch {torch.__version__}:\n"
                f"{shlex.join(command)}\n{result.stderr[:8000]}"
            )
        made.replace(target)


def build() -> Path:
    """The compiled shim. Of all the processes that lack it, one compiles and the others wait."""
    if torch.__version__ < "2.11.0.dev":
        raise RuntimeError(f"Covey needs PyTorch 2.11 or newer, and this is {torch.__version__}")
    target = _cached_file()
    if target.is_file():
        return target
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        lock = target.with_suffix(".lock").open("w")
    except OSError as problem:
        raise RuntimeError(
            f"Covey cannot keep its compiled backend in {target.parent} ({problem.strerror}); "
            "set TORCH_EXTENSIONS_DIR to a folder that you can write to"
        ) from None
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not target.is_file():
            _compile(target)
    return target


def load() -> ModuleType:
    # The shim has no search path, so that it serves any installation. This loads libcovey for it.
    importlib.import_module("covey._native")
    spec = importlib.util.spec_from_file_location(_MODULE, build())
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
