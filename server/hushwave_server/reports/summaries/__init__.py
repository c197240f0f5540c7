"""What is kept up to date beside a stream's reports, so that an answer needs no scan.

One module for each kind of summary. To add one, subclass `Summary` and choose it in `summary_for`:
storage then folds, erases and verifies it with no change.
"""

from collections.abc import Iterable

from hushwave_server.reports.rows import ReportRows, with_history
from hushwave_server.reports.summaries.base import Change, ReadPayloads, Summary, nothing_stored
from hushwave_server.reports.summaries.lags import LagSummary
from hushwave_server.reports.sums import Sums
from hushwave_shared import Stream

__all__ = ["Change", "ReadPayloads", "Summary", "nothing_stored", "summarize", "summary_for"]


def summary_for(stream: Stream) -> Summary[Sums]:
    """The summary that the stream's kernel keeps, at zero."""
    match stream.kernel.name:
        case "laplace" | "quantile" | "range":
            return LagSummary(stream)


def summarize(stream: Stream, scan: Iterable[ReportRows]) -> Summary[Sums]:
    """The summary of all the reports of a scan.

    `summarize(stream, reports.scan()).total(nothing_stored)` equals `reports.sums`.
    """
    summary = summary_for(stream)
    for rows, history in with_history(scan, summary.max_lag):
        # A scan goes forward in time, so no report counted so far follows these.
        summary.add(Change(rows, surroundings=history, followers=rows[:0]))
    return summary
