"""The flight recorder from Python and PyTorch. This file is also the script of its jobs."""

import http.client
import json
import os
import pickle
import socket
import subprocess
import sys
import threading
import time
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.distributed as dist

import covey
from jobs import covey_command, run_job
from torch_checks import DEVICES


def command(*words):
    words = [covey_command(), *map(str, words)]
    return subprocess.run(words, capture_output=True, text=True, timeout=60, check=False)


def line_of(marker):
    lines = Path(__file__).read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if line.endswith(f"  # {marker}"))


def frame(marker, function):
    return {"filename": __file__, "line": line_of(marker), "name": function}


# ---- The binding ----


def test_records_and_counters():
    with covey.Comm.from_env() as comm:
        before = time.time_ns()
        for _ in range(3):
            comm.allreduce(np.ones(5, np.float32), op="max")  # binding
        with covey.group():
            comm.broadcast(np.ones(2, np.int64), root=0)  # grouped
        receive = comm.recv(np.ones(1, np.int8), 0, wait=False)
        first, *_, rooted, pending = comm.records()
        comm.send(np.ones(1, np.int8), 0)
        receive.wait()
        counter = next(each for each in comm.counters() if each.operation == "allreduce")
    assert first.origin == f"{__file__}:{line_of('binding')} in test_records_and_counters"
    assert (first.operation, first.sequence, first.status) == ("allreduce", 1, "COVEY_OK")
    assert (first.count, first.bytes, first.dtype) == (5, 20, "float32")
    assert (first.op, first.peer) == ("max", None)
    assert abs(first.issued_ns - before) < 5e9
    assert (rooted.sequence, rooted.dtype, rooted.op, rooted.peer) == (4, "int64", None, 0)
    assert f":{line_of('grouped')} in " in rooted.origin
    assert (pending.status, pending.sequence, pending.ended_ns) == ("COVEY_PENDING", None, None)
    assert (counter.calls, counter.bytes, counter.failures) == (3, 60, 0)
    with pytest.raises(covey.StaleError):
        comm.records()


def test_odd_names_survive_a_dump_and_its_conversion(tmp_path):
    name = 'a"\\\u00e9\U0001f426'
    with covey.Comm.from_env(name=name) as comm:
        exec(compile("comm.barrier()", "a:1 in b\udcff.py", "exec"), {"comm": comm})
        covey.dump(tmp_path / "dumps")
        with pytest.raises(covey.Error):
            covey.dump(Path(__file__) / "below a file")
    (tmp_path / "covey_rank_7").touch()
    assert command("trace", "--torch", tmp_path, tmp_path / "dumps").returncode == 0
    assert sorted(each.name for each in tmp_path.iterdir()) == ["covey_rank_0", "dumps"]
    entry = pickle.loads((tmp_path / "covey_rank_0").read_bytes())["entries"][-1]
    assert entry["process_group"][1] == name
    assert entry["frames"] == [{"filename": "a:1 in b\\udcff.py", "line": 1, "name": "<module>"}]
    refused = command("trace", "--torch", __file__, tmp_path / "dumps")
    assert refused.returncode == 1 and "cannot write" in refused.stderr


# ---- The ranks' parts ----


def every_collective(device):
    size, one = dist.get_world_size(), torch.ones(2, device=device)
    wide = torch.ones(2 * size, device=device)
    uneven = [torch.ones(rank + 1, device=device) for rank in range(size)]
    dist.broadcast(one, 1)
    dist.reduce(one, 0)
    dist.all_gather(list(wide.chunk(size)), one)
    dist.reduce_scatter(one, list(wide.chunk(size)))
    dist.all_gather(uneven, uneven[dist.get_rank()].clone())
    dist.gather(one, list(wide.chunk(size)) if dist.get_rank() == 0 else None)
    dist.scatter(one, list(wide.chunk(size)) if dist.get_rank() == 0 else None)
    dist.all_to_all_single(wide, wide.clone())
    dist.all_reduce(torch.ones(0, device=device))
    dist.barrier()


def rank_with_faults(folder, device):
    """Rank 1 comes too late in one group, and rank 2 brings the wrong size in another."""
    rank = dist.get_rank()
    late = dist.new_group([1, 2], timeout=timedelta(seconds=0.5), group_desc="late")
    odd = dist.new_group(group_desc="odd")
    for _ in range(3000):  # more than the recorder keeps
        dist.all_reduce(torch.ones(1))  # again
    every_collective("cpu")
    if rank == 2:
        with pytest.raises(dist.DistBackendError):
            dist.all_reduce(torch.ones(3), group=late)  # absent
    dist.barrier()
    if rank == 1:
        with pytest.raises(dist.DistBackendError):
            dist.all_reduce(torch.ones(3), group=late)
    with pytest.raises(dist.DistBackendError):
        dist.all_reduce(torch.ones(5 if rank == 2 else 4), group=odd)  # mismatch
    covey.dump(folder)
    dist.barrier()


def ask_worker(path, handler):
    connection = http.client.HTTPConnection("localhost")
    connection.sock = socket.socket(socket.AF_UNIX)
    connection.sock.connect(path)
    connection.request("POST", f"/handler/{handler}")
    return json.load(connection.getresponse())


def rank_that_is_asked(folder, device):
    """Rank 0 looks at rank 1, which waits for a message from it."""
    rank = dist.get_rank()
    server = torch._C._distributed_c10d._WorkerServer(f"{folder}/{rank}.sock")
    pair = dist.new_group(group_desc='the "pair"')
    dist.all_reduce(torch.ones(6, device=device), group=pair, async_op=True).wait()  # asked
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2).to(device))
    model(torch.ones(2, device=device)).sum().backward()  # backward
    every_collective(device)
    pids = [None, None]
    dist.all_gather_object(pids, os.getpid())
    if rank == 1:
        dist.irecv(torch.ones(1), 0).wait()  # irecv
    else:
        time.sleep(1.5)
        seen = {"why": command("why", "--pid", pids[1]).stdout}
        command("trace", "--torch", f"{folder}/live", "--pid", pids[1])
        seen["traces"] = [ask_worker(f"{folder}/{n}.sock", "covey_trace_json") for n in (0, 1)]
        seen["counters"] = ask_worker(f"{folder}/1.sock", "covey_counters_json")
        Path(folder, "seen.json").write_text(json.dumps(seen))
        dist.send(torch.ones(1), 1)
    stop = threading.Event()
    rival = threading.Thread(target=lambda: any(iter(stop.is_set, True)))
    rival.start()
    model(torch.ones(2, device=device)).sum().backward()  # while another thread wants the GIL
    stop.set()
    rival.join()
    server.shutdown()


# ---- PyTorch's analyser ----


def analyse(traces):
    """The collectives that pass, and those that do not. The first trace is taken to be right."""
    from torch.distributed.flight_recorder.components import builder, config_manager

    details = {rank: {**trace, "rank": rank} for rank, trace in enumerate(traces)}
    arguments = config_manager.JobConfig().parse_args([])
    found = builder.build_db(details, arguments, traces[0]["version"]).collectives
    faulty = [each for each in found if each.missing_ranks or not each.pass_check]
    return [each for each in found if each not in faulty], faulty


def name_of(number, description):
    is_told = hasattr(torch._C._distributed_c10d._DistributedBackendOptions, "group_desc")
    return description if is_told else f"group {number}"


def read_pickles(folder, ranks):
    return [pickle.loads((folder / f"covey_rank_{n}").read_bytes()) for n in range(ranks)]


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dumps")
    env = {"COVEY_DUMP_DIR": str(folder)}
    job = run_job(__file__, "rank_with_faults", folder, "cpu", ranks=3, env=env, timeout=400)
    assert job.returncode == 0, job.stderr
    return folder


def test_the_analyser_names_the_culprits(dumps, tmp_path):
    assert command("trace", "--torch", tmp_path, dumps).returncode == 0
    sound, faulty = analyse(read_pickles(tmp_path, 3))
    absent, mismatch = sorted(faulty, key=lambda each: each.pg_desc.split(":")[1])
    assert absent.pg_desc.endswith(f":{name_of(1, 'late')}") and absent.expected_ranks == {1, 2}
    assert absent.missing_ranks == {1}
    assert absent.collective_frames == [frame("absent", "rank_with_faults")]
    assert list(mismatch.mismatch_collectives) == [2]
    assert mismatch.mismatch_collectives[2].input_sizes == [[5]]
    assert mismatch.collective_frames == [frame("mismatch", "rank_with_faults")]
    assert sound[0].collective_seq_id > 1
    assert sound[0].collective_frames == [frame("again", "rank_with_faults")]
    gathered = next(each for each in sound if each.collective_name == "nccl:all_gather")
    assert (gathered.input_sizes, gathered.output_sizes) == ([[2]], [[6]])

    tool = [sys.executable, "-m", "torch.distributed.flight_recorder.fr_trace", tmp_path]
    said = subprocess.run(tool, capture_output=True, text=True, timeout=120, check=True).stderr
    assert "missing ranks: {1}" in said and "Culprit rank" in said


def test_a_rank_without_a_dump_is_a_note(dumps, tmp_path):
    done = command("trace", "--torch", tmp_path, *sorted(dumps.glob("*.dump"))[1:])
    assert done.returncode == 0 and "--allow-incomplete-ranks" in done.stderr
    assert len(list(tmp_path.iterdir())) == 2


# ---- A running job ----


@pytest.fixture(scope="module", params=DEVICES)
def seen(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("live")
    job = run_job(__file__, "rank_that_is_asked", folder, request.param, timeout=400)
    assert job.returncode == 0, job.stderr
    told = json.loads((folder / "seen.json").read_text())
    pair = name_of(1, 'the "pair"') + " (cuda)" * (request.param == "cuda")
    return SimpleNamespace(**told, folder=folder, device=request.param, pair=pair)


def test_calls_have_their_lines(seen):
    entries = read_pickles(seen.folder / "live", 2)[1]["entries"]
    (asked,) = [each for each in entries if each["input_sizes"] == [[6]] and is_pair(seen, each)]
    assert asked["frames"] == [frame("asked", "rank_that_is_asked")]
    frames = [each for entry in entries for each in entry["frames"]]
    assert {each["filename"] for each in frames} == {__file__}
    # On a GPU the backward pass runs on a thread that has no Python on its stack.
    assert (frame("backward", "rank_that_is_asked") in frames) == (seen.device == "cpu")


def is_pair(seen, entry):
    return entry["process_group"][1] == seen.pair


def test_a_wait_for_a_message_shows(seen):
    assert "rank 0" in seen.why.splitlines()[0] and "recv" in seen.why, seen.why
    assert f"{Path(__file__).name}:{line_of('irecv')} in rank_that_is_asked" in seen.why


def test_the_worker_server_agrees_with_the_command(seen):
    def gist(trace):
        keys = "collective_seq_id", "profiling_name", "input_sizes", "output_sizes", "input_dtypes"
        return sorted(
            repr([entry["process_group"][1], entry["frames"], *(entry[key] for key in keys)])
            for entry in trace["entries"]
        )

    pickles = read_pickles(seen.folder / "live", 2)
    assert gist(seen.traces[1]) == gist(pickles[1])
    for traces in seen.traces, pickles:
        sound, faulty = analyse(traces)
        assert len(sound) > 10 and not faulty
    assert seen.counters["version"] == 1
    (counter,) = [
        c
        for c in seen.counters["counters"]
        if (c["comm"], c["operation"]) == (seen.pair, "allreduce")
    ]
    assert (counter["calls"], counter["bytes"]) == (1, 24)


def test_the_page_forgives_what_a_rank_has_forgotten(seen, monkeypatch):
    frontend = pytest.importorskip("torch.distributed.debug._frontend")
    pytest.importorskip("torch.distributed.debug._debug_handlers")
    from covey.torch import debug

    whole, forgetful = seen.traces
    oldest = next(each for each in forgetful["entries"] if each["process_group"][1] == "world")
    forgetful = {**forgetful, "entries": [each for each in forgetful["entries"] if each != oldest]}
    answers = [frontend.Response(200, json.dumps(trace)) for trace in (whole, forgetful)]
    monkeypatch.setattr(frontend, "fetch_all", lambda *_, **__: (["a", "b"], answers))
    pages = debug.handlers()[-1]
    request = SimpleNamespace(frontend=SimpleNamespace(render_template=lambda _, **parts: parts))
    assert "nccl:all_gather" in pages.routes()[0].handler(request)["collectives"]
    monkeypatch.setattr(pages, "_render_tables", lambda _, *fetched: pages._build_db(*fetched))
    found = pages.routes()[0].handler(request).collectives
    assert len(found) == len(whole["entries"]) - 1 and not any(each.missing_ranks for each in found)


if __name__ == "__main__":
    dist.init_process_group("covey", timeout=timedelta(seconds=60))
    globals()[sys.argv[1]](*sys.argv[2:])
    dist.destroy_process_group()
