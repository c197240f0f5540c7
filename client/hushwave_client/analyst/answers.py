"""The service's answers, able to show themselves as text, as a table and as a figure.

pandas and matplotlib are imported only when a frame or a figure is asked for.
"""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from hushwave_client.analyst.render import text
from hushwave_client.analyst.render.formatting import period_slots
from hushwave_shared import results
from hushwave_shared.errors import InvalidInput

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

Row = dict[str, Any]

QUANTITIES = (
    "mean",
    "variance",
    "between_devices",
    "autocorrelation",
    "autocovariance",
    "spectrum",
    "histogram",
)


class Tabular(results.Part, ABC):
    @abstractmethod
    def rows(self) -> list[Row]:
        """The table of `to_frame`, without pandas."""

    def to_frame(self) -> "pd.DataFrame":
        return _frame(self.rows())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """A notebook shows the summary, not thousands of numbers."""
        printer.text(str(self))


class Estimate(results.Estimate, Tabular):
    def __str__(self) -> str:
        return text.of_estimate(self)

    def rows(self) -> list[Row]:
        known = [quantity for quantity in QUANTITIES if getattr(self, quantity) is not None]
        return [{"quantity": each, **row} for each in known for row in self._rows_of(each)]

    def to_frame(self, quantity: str | None = None) -> "pd.DataFrame":
        """One quantity, such as "autocorrelation" or "spectrum", or else all in one long table."""
        if quantity is None:
            return super().to_frame()
        if quantity not in QUANTITIES:
            raise InvalidInput("quantity", f"must be one of {', '.join(QUANTITIES)}")
        if getattr(self, quantity) is None:
            raise InvalidInput(
                "quantity", f"this estimate has no {quantity}. {self.reason or ''}".strip()
            )
        return _frame(self._rows_of(quantity))

    def _rows_of(self, quantity: str) -> list[Row]:
        match part := getattr(self, quantity):
            case results.Autocorrelation():
                return _band_rows(part, lag=part.lag, pairs=part.pairs)
            case results.Autocovariance():
                return _band_rows(part, lag=part.lag)
            case results.Spectrum():
                periods = {"period_slots": period_slots(part)}
                if self.interval_seconds:
                    periods["period_seconds"] = periods["period_slots"] * self.interval_seconds
                return _band_rows(part, frequency=part.frequency, **periods)
            case results.Histogram():
                return _band_rows(part, bin_start=part.edges[:-1], bin_end=part.edges[1:])
        return [part.model_dump()]

    def plot(self, title: str | None = None) -> "Figure":
        """The autocorrelation, the spectrum with its peaks and, where known, the histogram."""
        from hushwave_client.analyst.render import plots

        return plots.of_estimate(self, title)


class Profile(results.Profile, Tabular):
    def __str__(self) -> str:
        return text.of_profile(self)

    def rows(self) -> list[Row]:
        if (curve := self.mean) is None:
            return []
        return _band_rows(curve, label=curve.label, seconds=curve.seconds, reports=curve.reports)

    def plot(self, title: str | None = None) -> "Figure":
        from hushwave_client.analyst.render import plots

        return plots.of_profile(self, title)


class LagTest(results.LagTest, Tabular):
    def __str__(self) -> str:
        return text.of_lag_test(self)

    def rows(self) -> list[Row]:
        return [_findings(self, "estimate") | (self.estimate.model_dump() if self.estimate else {})]


class IndependenceTest(results.IndependenceTest, Tabular):
    def __str__(self) -> str:
        return text.of_independence_test(self)

    def rows(self) -> list[Row]:
        return [_findings(self)]


class Plan(results.Plan, Tabular):
    def __str__(self) -> str:
        return text.of_plan(self)

    def rows(self) -> list[Row]:
        return [
            each.model_dump()
            | {"kernel": each.kernel.name}
            | each.kernel.model_dump(exclude={"name"})
            for each in self.kernels
        ]

    def plot(self, title: str | None = None) -> "Figure":
        """Each kernel's margin against the number of reports."""
        from hushwave_client.analyst.render import plots

        return plots.of_plan(self, title)


def _band_rows(band: results.Band, **leading: Any) -> list[Row]:
    columns = leading | {"value": band.value, "low": band.low, "high": band.high}
    cells = (np.asarray(column).tolist() for column in columns.values())
    return [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]


def _findings(answer: results.Answer, *without: str) -> Row:
    """The fields that this kind of answer adds to those of every answer."""
    return answer.model_dump(exclude={*results.Answer.model_fields, *without})


def _frame(rows: list[Row]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(rows)
