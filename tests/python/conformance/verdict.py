"""Compares Covey's results with Gloo's. Each is a dict from a test's name to its Result."""

from collections import Counter


def counts(results):
    tally = Counter(result.outcome for result in results.values())
    return ", ".join(f"{tally[outcome]} {outcome}" for outcome in ("passed", "failed", "skipped"))


def problems(names, gloo, covey, exceptions):
    """A sentence for each reason why the run does not show that Covey conforms."""
    found = []
    for name in names:
        if name not in gloo or name not in covey:
            found.append(f"{name} was not run")
        elif covey[name].outcome == "passed":
            if name in exceptions:
                found.append(f"{name} passes with Covey: take it out of EXCEPTIONS")
        elif gloo[name].outcome == "passed" and name not in exceptions:
            found.append(f"{name} passed with Gloo and {covey[name].outcome} with Covey")
    if not any(result.outcome == "passed" for result in gloo.values()):
        found.append("Gloo passed no test, so nothing was compared")
    return found
