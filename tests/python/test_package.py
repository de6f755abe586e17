"""What `pip install` of the last commit gives a user."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]

pytestmark = pytest.mark.slow

JOB = """
import array, covey
with covey.Comm.from_env() as comm:
    total = array.array("i", [comm.rank + 1])
    comm.allreduce(total)
    print(total[0])
"""

METADATA = """
import covey, importlib.metadata as metadata
package = metadata.distribution("covey")
print(package.version, covey.__version__, package.requires)
for entry in package.entry_points:
    print(entry.group, entry.name, entry.value)
"""


def run(venv, program, *args, timeout=60):
    env = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "LD_LIBRARY_PATH")}
    env["PATH"] = f"{venv / 'bin'}{os.pathsep}{env['PATH']}"
    command = [venv / "bin" / program, *args]
    done = subprocess.run(
        command, cwd=venv, env=env, capture_output=True, text=True, timeout=timeout
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    if not (CHECKOUT / ".git").exists():
        pytest.skip("this is not a git checkout")
    folder = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True, timeout=120)
    run(folder, "pip", "install", f"git+{CHECKOUT.as_uri()}", timeout=1200)
    return folder


def test_a_job_runs_outside_the_checkout(venv):
    output = run(venv, "covey", "run", "-n", "2", "--", "python", "-c", JOB)
    assert sorted(output.splitlines()) == ["[0] 3", "[1] 3"]


def test_versions_and_entry_points(venv):
    version = run(venv, "covey", "--version").split()[1]
    first, *entry_points = run(venv, "python", "-c", METADATA).splitlines()
    assert first == f"{version} {version} None"
    assert sorted(entry_points) == [
        f"{group} covey _covey_autoload:register"
        for group in ("torch.backends", "torch.distributed.backends")
    ]


def test_only_the_product_is_installed(venv):
    (site,) = venv.glob("lib/python*/site-packages")
    package = site / "covey"
    libraries = sorted(str(path.relative_to(package)) for path in package.glob("lib/**/lib*"))
    assert libraries == ["lib/covey/libnccl.so.2", "lib/libcovey.so.1"]
    assert (package / "include" / "covey.h").is_file() and (package / "py.typed").is_file()
    assert not list(package.glob("*.[ch]"))
    assert (venv / "bin" / "covey").read_bytes().startswith(b"\x7fELF")


def test_the_torch_backend_comes_with_its_sources(venv):
    (site,) = venv.glob("lib/python*/site-packages")
    assert (site / "_covey_autoload.py").is_file()
    assert list(site.glob("covey/torch/shim/*.cc")) and list(site.glob("covey/torch/shim/*.h"))
