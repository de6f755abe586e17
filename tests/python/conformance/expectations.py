"""Where Covey is allowed to differ from Gloo in the suite."""

import re

# Tests that Gloo passes and Covey does not, each with its reason. One that passes is an error.
EXCEPTIONS = {}

ABSENT = "[^;]* has not made this call"


def in_covey_words(pattern):
    """For a pattern that a test seeks in Gloo's error, the one for Covey's sentence about the same
    event. The test still checks that the call raises, when, with what type, and whom it blames."""
    if pattern in (" (Timed out|closed|timeout) ", "Rank 0 timed out in monitoredBarrier"):
        return " timed out after "
    if not isinstance(pattern, str):
        return pattern
    if blamed := re.fullmatch(r"Rank (\d+)( failed to pass monitoredBarrier)?", pattern):
        return rf"rank {blamed[1]}\b{ABSENT}"
    if blamed := re.fullmatch(r"Ranks ([\d, ]+) failed to pass monitoredBarrier", pattern):
        return "".join(rf"(?=.*rank {rank}\b)" for rank in blamed[1].split(", "))
    if re.match(r"Rank \d+ successfully reached monitoredBarrier", pattern):
        return ABSENT  # Gloo tells only rank 0 who is missing; Covey tells everyone
    return pattern


def translate(suite):
    """Adapts the tests' expectations to Covey, for the rest of this process."""
    case = suite.case
    find_events = suite.module.get_profiling_event
    raises, equal = case.assertRaisesRegex, case.assertEqual

    def find_covey_events(name, *args, **kwargs):
        events = find_events(name.replace("gloo:", "covey:"), *args, **kwargs)
        for event in events:
            event.name = event.name.replace("covey:", "gloo:")  # some tests compare it again
        return events

    def raises_in_covey_words(self, kind, pattern, *args, **kwargs):
        return raises(self, kind, in_covey_words(pattern), *args, **kwargs)

    def equal_but_for_name(self, x, y, *args, **kwargs):
        """DDP's log calls every backend from outside PyTorch "custom"."""
        if "ddp_logging_data" in self.id() and isinstance(y, str) and y == "gloo":
            y = "custom"
        return equal(self, x, y, *args, **kwargs)

    suite.module.get_profiling_event = find_covey_events
    case.assertRaisesRegex = raises_in_covey_words
    case.assertEqual = equal_but_for_name
