"""Starts real jobs for the tests."""

import os
import shutil
import subprocess
import sys
from pathlib import Path


def covey_command() -> str:
    """The `covey` next to this Python, or else the one on PATH."""
    folders = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    command = shutil.which("covey", path=folders)
    if command is None:
        raise FileNotFoundError("the covey command is not installed; try `make test-python`")
    return command


def run_job(
    script: Path | str, *args, ranks=2, env=None, timeout=120, options=()
) -> subprocess.CompletedProcess:
    """Runs `script` on `ranks` ranks, with `env` added to the environment.

    The caller checks the status. A job that outlasts `timeout` fails the test with its output.
    """
    launcher = [covey_command(), "run", "-n", ranks, *options]
    command = [str(word) for word in [*launcher, "--", sys.executable, script, *args]]
    with subprocess.Popen(
        command,
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as job:
        try:
            out, err = job.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            out, err = _stop(job)
            raise AssertionError(f"{command} ran for over {timeout} s:\n{out}\n{err}") from None
        except BaseException:
            _stop(job)
            raise
    return subprocess.CompletedProcess(command, job.returncode, out, err)


def _stop(job: subprocess.Popen) -> tuple[str, str]:
    """Asks first, so that the launcher ends its ranks and passes on their last words."""
    job.terminate()
    try:
        return job.communicate(timeout=15)
    except subprocess.TimeoutExpired:
        job.kill()
        return "", "the launcher ignored SIGTERM"
