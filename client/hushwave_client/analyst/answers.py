"""The service's answers, able to show themselves as text, as a table and as a figure.

pandas and matplotlib are imported only when a frame or a figure is asked for.
"""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from hushwave_client.analyst.render import tables, text
from hushwave_client.analyst.render.tables import QUANTITIES
from hushwave_shared import results
from hushwave_shared.errors import InvalidInput
from hushwave_shared.tables import Row

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Tabular(results.Part, ABC):
    """An answer that can be laid out as a table."""

    @abstractmethod
    def rows(self) -> list[Row]:
        """The table of `to_frame`, without pandas."""

    def to_frame(self) -> "pd.DataFrame":
        """The answer as a pandas table, unrounded. docs/analyst.md lists the columns."""
        return _frame(self.rows())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """IPython's display hook: show the summary in place of thousands of numbers."""
        printer.text(str(self))


class Estimate(results.Estimate, Tabular):
    """What `Analyst.estimate` returns. A quantity that the reports cannot tell is None.

    The mean is in the stream's unit, the variance and autocovariance in its square, and lags in
    slots: `estimate.autocorrelation.value[48]` is ρ at a lag of 48 slots.
    """

    def __str__(self) -> str:
        return text.of_estimate(self)

    def rows(self) -> list[Row]:
        return tables.of_estimate(self)

    def to_frame(self, quantity: str | None = None) -> "pd.DataFrame":
        """One quantity, such as "autocorrelation" or "spectrum", or else all in one long table."""
        if quantity is None:
            return super().to_frame()
        _check_known(self, quantity, QUANTITIES)
        return _frame(tables.of_quantity(self, quantity))

    def plot(self, title: str | None = None) -> "Figure":
        """The autocorrelation, the spectrum with its peaks and, where known, the histogram."""
        from hushwave_client.analyst.render import plots

        return plots.of_estimate(self, title)


class Profile(results.Profile, Tabular):
    """What `Analyst.profile` returns: the mean reading by local time, in the stream's unit."""

    def __str__(self) -> str:
        return text.of_profile(self)

    def rows(self) -> list[Row]:
        return tables.of_profile(self)

    def plot(self, title: str | None = None) -> "Figure":
        """The mean by local time, with its band."""
        from hushwave_client.analyst.render import plots

        return plots.of_profile(self, title)


class Series(results.Series, Tabular):
    """What `Analyst.series` returns: the mean and the total by step, in the stream's unit."""

    def __str__(self) -> str:
        return text.of_series(self)

    def rows(self) -> list[Row]:
        return tables.of_series(self)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each step. `start` holds times in the stream's zone."""
        import pandas as pd

        frame = super().to_frame()
        if "start" in frame:
            frame["start"] = pd.to_datetime(frame["start"]).dt.tz_convert(self.timezone)
        return frame

    def plot(self, title: str | None = None) -> "Figure":
        """The mean over time, with its band and its peak."""
        from hushwave_client.analyst.render import plots

        return plots.of_series(self, title)


class Comparison(results.Comparison, Tabular):
    """What `Analyst.compare` returns: the first selection less the other."""

    def __str__(self) -> str:
        return text.of_comparison(self)

    def rows(self) -> list[Row]:
        return tables.of_comparison(self)

    def to_frame(self, quantity: str | None = None) -> "pd.DataFrame":
        """The "mean", "profile" or "autocorrelation", or else all of them in one long table."""
        if quantity is None:
            return super().to_frame()
        _check_known(self, quantity, tables.DIFFERENCES)
        return _frame(tables.of_difference(self, quantity))

    def plot(self, title: str | None = None) -> "Figure":
        """Both profiles, their difference, and the difference in autocorrelation."""
        from hushwave_client.analyst.render import plots

        return plots.of_comparison(self, title)


class LagTest(results.LagTest, Tabular):
    """What `Analyst.lag_test` returns. `rejected` means that the stated value does not fit."""

    def __str__(self) -> str:
        return text.of_lag_test(self)

    def rows(self) -> list[Row]:
        return tables.of_lag_test(self)


class IndependenceTest(results.IndependenceTest, Tabular):
    """What `Analyst.independence_test` returns. `rejected` means that there is dependence."""

    def __str__(self) -> str:
        return text.of_independence_test(self)

    def rows(self) -> list[Row]:
        return tables.of_independence_test(self)


class Plan(results.Plan, Tabular):
    """What `Analyst.plan` returns: a recommendation, and each kernel's days and margin."""

    def __str__(self) -> str:
        return text.of_plan(self)

    def rows(self) -> list[Row]:
        return tables.of_plan(self)

    def plot(self, title: str | None = None) -> "Figure":
        """Each kernel's margin against the number of reports."""
        from hushwave_client.analyst.render import plots

        return plots.of_plan(self, title)


def _check_known(answer: results.Answer, quantity: str, choices: tuple[str, ...]) -> None:
    if quantity not in choices:
        raise InvalidInput("quantity", f"must be one of {', '.join(choices)}")
    if getattr(answer, quantity) is None:
        missing = f"this {type(answer).__name__.lower()} has no {quantity}."
        raise InvalidInput("quantity", f"{missing} {answer.reason or ''}".strip())


def _frame(rows: list[Row]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(rows)
