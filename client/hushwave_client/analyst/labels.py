"""Labels: from what a caller has to what the API takes, and the listing that comes back."""

from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from hushwave_client.analyst.answers import Tabular
from hushwave_client.analyst.render import formatting
from hushwave_client.connection import USUAL_BODY_BYTES
from hushwave_shared import labels, limits
from hushwave_shared.errors import InvalidInput

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# {"feeder": "north"}, or as the API writes it: "feeder:north", or a list of those.
Where = Mapping[str, Any] | str | Iterable[str]

_VALUES_SHOWN = 20
_SHAPE = (
    'give each device\'s labels, as in {"m1": {"feeder": "north"}}, or a pandas table with a '
    '"device" column'
)


class Labels(labels.Labels, Tabular):
    """What `Analyst.labels` returns: `labels["feeder"]["north"]` is a number of devices."""

    def __str__(self) -> str:
        lines = []
        for label in self.labels:
            shown, others = self.commonest(label)
            lines += [[label, value, f"{count:,}"] for value, count in shown.items()]
            lines += [[label, f"and {formatting.counted(others, 'other value')}"]] * bool(others)
        if not lines:
            return "no labels yet. Set some with: hushwave labels set"
        table = formatting.table([["label", "value", "devices"], *lines], "<<>")
        return f"{formatting.counted(len(self.labels), 'label')}\n\n{table}"

    def rows(self) -> list[dict[str, Any]]:
        return [
            {"label": label, "value": value, "devices": count}
            for label, counts in self.labels.items()
            for value, count in counts.items()
        ]

    def commonest(self, label: str) -> tuple[dict[str, int], int]:
        """As many of a label's values as suit a summary, and how many others it has."""
        counts = sorted(self.labels[label].items(), key=lambda item: -item[1])
        others = len(counts[_VALUES_SHOWN:]) + self.unlisted.get(label, 0)
        return dict(counts[:_VALUES_SHOWN]), others

    def plot(self, title: str | None = None) -> "Figure":
        """The number of devices with each of the commonest values."""
        from matplotlib import pyplot

        bars = {
            f"{label}: {value}": count
            for label in self.labels
            for value, count in self.commonest(label)[0].items()
        }
        figure, axes = pyplot.subplots(figsize=(10, 1.2 + len(bars) / 4), layout="constrained")
        axes.barh(range(len(bars)), list(bars.values()))
        axes.set_yticks(range(len(bars)), list(bars), parse_math=False)
        axes.set_title(title or "", loc="left", weight="bold", parse_math=False)
        axes.set_xlabel("devices")
        axes.invert_yaxis()
        return figure


def where_as_texts(where: Where | None) -> list[str] | None:
    """The conditions as the API takes them, or None if there are none."""
    if isinstance(where, Mapping):
        return [
            f"{labels.check_label(label, 'where')}:{labels.check_value(_text(value), 'where')}"
            for label, value in where.items()
        ] or None
    return [where] if isinstance(where, str) else list(where or ()) or None


def request_bodies(by_device: Any) -> list[bytes]:
    """Check all the labels, and split them into bodies that any proxy and the server will take."""
    checked = dict(_as_text(by_device))
    if len(checked) < len(by_device):
        raise InvalidInput("labels", "a device comes twice; give each once")
    labels.check_labels(checked)
    parts: list[list[bytes]] = [[]]
    size = count = 0
    for device, of_device in checked.items():
        member = b"%b:%b" % (to_json(device), to_json(of_device))
        size, count = size + len(member) + 1, count + max(len(of_device), 1)
        if size >= USUAL_BODY_BYTES or count > limits.MAX_BULK_LABELS:
            parts.append([])
            size, count = len(member) + 1, max(len(of_device), 1)
        parts[-1].append(member)
    return [b"{%b}" % b",".join(part) for part in parts]


def _as_text(by_device: Any) -> Iterator[tuple[str, Any]]:
    if hasattr(by_device, "columns"):
        table = by_device if "device" not in by_device.columns else by_device.set_index("device")
        if table.index.name is None and table.index.dtype.kind in "iu":
            raise InvalidInput("labels", _SHAPE)  # these are row numbers
        cells = table.astype(object).where(table.notna(), None).itertuples(name=None)
        names = list(table.columns)
        items: Any = ((row[0], dict(zip(names, row[1:], strict=True))) for row in cells)
    elif isinstance(by_device, Mapping):
        items = by_device.items()
    else:
        raise InvalidInput("labels", _SHAPE)
    for device, of_device in items:
        if not isinstance(name := _text(device), str) or not isinstance(of_device, Mapping):
            raise InvalidInput("labels", _SHAPE)
        if type(of_device) is not dict or not {*map(type, of_device.values())} <= {str, type(None)}:
            yield name, {label: _text(value) for label, value in of_device.items()}
        else:
            yield name, of_device


def _text(value: Any) -> Any:
    """Numbers as they are written, NaN as None, and anything else as it is, to be checked."""
    if type(value) is str:
        return value
    if isinstance(value, Real) or getattr(value, "dtype", None) == "bool":
        # pandas turns a column of whole numbers into floats if it has a gap.
        return None if value != value else str(value).removesuffix(".0")
    return str(value) if isinstance(value, str) else value
