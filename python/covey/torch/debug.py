"""Covey's pages for PyTorch's debug server.

torch.distributed.debug.start_debug_server(handlers=covey.torch.debug.handlers())
"""

import json
from typing import Any

from torch.distributed.debug import _debug_handlers, _frontend

__all__ = ["handlers"]


class Pages(_debug_handlers.FlightRecorderHandler):
    """PyTorch's flight recorder tables, filled from Covey's records, and Covey's counters."""

    def routes(self) -> list[Any]:
        return [
            _frontend.Route("/covey_trace", self._trace),
            _frontend.Route("/covey_counters", self._counters),
        ]

    def nav_links(self) -> list[Any]:
        return [
            _frontend.NavLink("/covey_trace", "Covey"),
            _frontend.NavLink("/covey_counters", "(counters)"),
        ]

    def dump(self) -> None:
        """Adds nothing to the server's periodic dumps."""

    def dump_filename(self) -> str:
        return "covey"

    def _fetch(self, handler: str) -> tuple[list[str], list[Any]]:
        # PyTorch 2.11 has no timeout here.
        limit = {"timeout": self.fetch_timeout} if hasattr(self, "fetch_timeout") else {}
        addresses, answers = _frontend.fetch_all(handler, **limit)
        return addresses, list(answers)

    def _trace(self, request: Any) -> bytes:
        addresses, answers = self._fetch("covey_trace_json")
        traces = {rank: each.json() for rank, each in enumerate(answers) if each.status_code == 200}
        _align(list(traces.values()))
        for rank, trace in traces.items():
            answers[rank] = _frontend.Response(200, json.dumps(trace))
        return self._render_tables(request.frontend, addresses, answers)

    def _counters(self, request: Any) -> bytes:
        addresses, answers = self._fetch("covey_counters_json")
        return request.frontend.render_template(
            "json_resp.html", title="Covey's counters", addrs=addresses, resps=answers
        )


def handlers() -> list[Any]:
    """PyTorch's own pages, and Covey's."""
    return [*_debug_handlers.default_handlers(), Pages()]


def _align(traces: list[dict[str, Any]]) -> None:
    """Drops the calls that some rank has forgotten, which the analyser would say it never made."""
    starts: dict[str, int] = {}
    for trace in traces:
        oldest = {e["process_group"][0]: e["collective_seq_id"] for e in reversed(trace["entries"])}
        for group, sequence in oldest.items():
            starts[group] = max(sequence, starts.get(group, 0))
    for trace in traces:
        kept = [
            e for e in trace["entries"] if e["collective_seq_id"] >= starts[e["process_group"][0]]
        ]
        trace["entries"] = [{**entry, "record_id": number} for number, entry in enumerate(kept)]
