"""A reader's home: Covey is installed under ~/.local, as the guide for C has it."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from pages import ROOT

BUILT = Path(os.environ.get("BUILT", ROOT / "build")).resolve()


class Desk:
    """An empty folder, and a shell in it."""

    def __init__(self, folder, home):
        self.folder = folder
        self.prefix = home / ".local"
        self.built = BUILT
        kept = {name: value for name, value in os.environ.items() if not name.startswith("COVEY_")}
        self.env = kept | {
            "HOME": str(home),
            "PATH": f"{self.prefix}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
            # The backend has been compiled for the real home.
            "TORCH_EXTENSIONS_DIR": os.environ.get("TORCH_EXTENSIONS_DIR", Path.home() / ".cache"),
        }

    def write(self, name, text):
        (self.folder / name).write_text(text)

    def run(self, script, timeout=300):
        """Gives the output of a script, all of whose commands must succeed."""
        with subprocess.Popen(
            ["bash", "-e", "-o", "pipefail", "-c", script],
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        ) as shell:
            try:
                output = shell.communicate(timeout=timeout)[0]
            except subprocess.TimeoutExpired:
                os.killpg(shell.pid, signal.SIGKILL)
                raise
        assert shell.returncode == 0, f"{script}\ngave {shell.returncode}:\n{output}"
        return output

    def needs_gpu(self):
        if "multiprocessors" not in self.run("covey info"):
            pytest.skip("there is no GPU")


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    install = ["cmake", "--install", BUILT, "--prefix", folder / ".local"]
    subprocess.run(install, check=True, stdout=subprocess.DEVNULL)
    return folder


@pytest.fixture
def desk(tmp_path, home):
    return Desk(tmp_path, home)
