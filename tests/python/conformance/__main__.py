"""Runs PyTorch's own distributed_test suite with Gloo and with Covey, and compares them.

Exits with 1 if a test that Gloo passes does not pass with Covey and is not a listed exception,
or if a listed exception passes.
"""

import argparse
import json
import os
import random
import re
import sys
import time
from functools import partial
from pathlib import Path

import verdict
from expectations import EXCEPTIONS, translate
from ranks import Result, run_all
from suite import Suite


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python tests/python/conformance", description=__doc__)
    add = partial(parser.add_argument, metavar="N", type=positive)
    add("-k", "--match", metavar="REGEX", type=re.compile, default="", help="only these tests")
    add("--slice", help="only N tests, drawn from those that no decorator skips")
    add("--seed", type=int, default=0, help="for the slice (default 0)")
    add("-n", "--world-size", default=3, help="ranks (default 3; some tests need 4 or 8)")
    add("-j", "--jobs", default=len(os.sched_getaffinity(0)), help="tests at a time")
    add("--timeout", metavar="SECONDS", default=120, help="for one test (default 120)")
    add("--budget", metavar="SECONDS", help="start no test after this long; any left is an error")
    add("--save", metavar="FILE", type=Path, help="write the results as JSON")
    add("--gloo-from", metavar="FILE", type=Path, help="reuse Gloo's results from a saved run")
    parser.add_argument("--only-gloo", action="store_true", help="compare nothing; for --save")
    parser.add_argument("--cuda", action="store_true", help="GPU tests too, all ranks on cuda:0")
    parser.add_argument("-v", "--verbose", action="store_true", help="a line for every test")
    return parser.parse_args()


def choose(suite, args):
    names = [name for name in suite.names if args.match.search(name)]
    if args.slice:
        runnable = [name for name in names if suite.skip_reason(name) is None]
        names = sorted(random.Random(args.seed).sample(runnable, min(args.slice, len(runnable))))
    if not names:
        sys.exit("no test matches")
    return names


def saved_gloo_results(path, setting, names):
    saved = json.loads(path.read_text())
    if saved["setting"] != setting:
        sys.exit(f"{path} is from a run with {saved['setting']}, and this one has {setting}")
    return {name: Result(*saved["gloo"][name]) for name in names if name in saved["gloo"]}


def run(suite, names, results, args, started):
    """Fills in what `results`, a dict for each backend, lacks."""
    import standin  # imports torch, which must wait for the suite's environment

    classes = {"gloo": None, "covey": None if args.only_gloo else standin.load_covey()}

    def body(backend, name, rank, folder):
        witness = standin.Witness(classes[backend])
        if backend == "covey":
            standin.substitute(classes[backend])
            translate(suite)
        suite.run_rank(name, rank, folder, witness)

    def work():
        for name in names:
            for backend in [backend for backend in results if name not in results[backend]]:
                if (reason := suite.skip_reason(name)) is not None:
                    results[backend][name] = Result("skipped", reason)
                elif not args.budget or time.monotonic() - started < args.budget:
                    yield (backend, name), partial(body, backend, name)

    if args.cuda:
        import gpu

        if not gpu.usable_after_fork():
            sys.exit("--cuda: a forked rank cannot use the GPU")
    for (backend, name), result in run_all(work(), args.world_size, args.timeout, args.jobs):
        results[backend][name] = result
        if args.verbose or result.outcome == "failed":
            print(f"{backend:5} {result.outcome:7} {result.seconds:6.1f} s  {name}", flush=True)


def report(names, gloo, covey):
    passed = [name for name in names if name in gloo and gloo[name].outcome == "passed"]
    missed = [name for name in passed if name in covey and covey[name].outcome != "passed"]
    for name in missed:
        if name in EXCEPTIONS:
            print(f"exception: {name}: {EXCEPTIONS[name]}")
        else:
            print(f"\n--- {name} with Covey\n{covey[name].detail}\n")
    problems = verdict.problems(names, gloo, covey, EXCEPTIONS)
    for problem in problems:
        print(f"error: {problem}")
    both = sum(name in covey for name in passed) - len(missed)
    print(f"Covey passes {both} of the {len(passed)} tests that Gloo passes")
    return 1 if problems else 0


def main():
    args = parse_arguments()
    started = time.monotonic()
    suite = Suite(args.world_size, args.cuda)
    setting = {"torch": suite.torch_version, "ranks": args.world_size, "cuda": args.cuda}
    names = choose(suite, args)
    results = {"gloo": saved_gloo_results(args.gloo_from, setting, names) if args.gloo_from else {}}
    if not args.only_gloo:
        results["covey"] = {}
    try:
        run(suite, names, results, args, started)
    finally:
        if args.save:
            args.save.write_text(json.dumps({"setting": setting, **results}, indent=1))

    status = 0 if args.only_gloo else report(names, results["gloo"], results["covey"])
    print(
        f"torch {suite.torch_version}, {args.world_size} ranks, {'CUDA' if args.cuda else 'CPU'}, "
        f"{len(names)} tests, {time.monotonic() - started:.0f} s"
    )
    for backend, found in results.items():
        print(f"{backend}: {verdict.counts(found)}")
    return status


if __name__ == "__main__":
    sys.exit(main())
