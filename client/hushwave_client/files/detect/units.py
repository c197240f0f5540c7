"""Units of energy, power and volume, as files name them."""

import re
from typing import NamedTuple


class Unit(NamedTuple):
    name: str
    quantity: str
    size: float  # in Wh, W or litres

    def factor_to(self, other: "Unit", hours: float | None) -> float | None:
        """What turns this unit into `other`, for readings that last `hours`, if anything does."""
        ratio = self.size / other.size
        if self.quantity == other.quantity:
            return ratio
        if hours and {self.quantity, other.quantity} == {"power", "energy"}:
            return ratio * hours if self.quantity == "power" else ratio / hours
        return None


_PREFIXES = {"": 1, "k": 1e3, "M": 1e6, "G": 1e9}
_QUANTITIES = {"Wh": "energy", "W": "power", "varh": "reactive energy", "var": "reactive power"}
_QUANTITIES |= {"VAh": "apparent energy", "VA": "apparent power"}
_UNITS = {
    unit.name.lower().replace("³", "3"): unit
    for unit in [
        *(
            Unit(prefix + name, quantity, size)
            for name, quantity in _QUANTITIES.items()
            for prefix, size in _PREFIXES.items()
        ),
        Unit("MJ", "energy", 1e6 / 3600),
        Unit("GJ", "energy", 1e9 / 3600),
        Unit("therm", "energy", 29_307.1),
        Unit("m³", "volume", 1000),
        Unit("ft³", "volume", 28.3168),
        Unit("CCF", "volume", 2831.68),
        Unit("litre", "volume", 1),
    ]
}
_SPELLINGS = {
    r"³": "3",
    r"kilo ?(?=watt)": "k",
    r"mega ?(?=watt)": "m",
    r"watt[- _]?(hours?|stunden?|heures?|uur)|w[ ·.]h\b": "wh",
    r"watts?": "w",
    r"liter|^l$|[(\[]l[)\]]": " litre",
}
# Alone, these are as likely an initial or an abbreviation.
_DOUBTFUL = ("w", "va", "var", "mva", "gw", "mw", "mj", "gj")


def units_in(text: str, is_prose: bool = False) -> set[Unit]:
    """The units that `text` names. In prose, "W" counts only as in "(W)" or "in W"."""
    text = re.sub(r"(?<=[a-z]{3})(?=[kKMG]?[wW][hH]?$)(?=k?[A-Z])", " ", text.strip()).lower()
    text = re.sub(r"(/|\bper )\s*\w+", "", text)  # a price for each kWh is not in kWh
    for spelling, short in _SPELLINGS.items():
        text = re.sub(spelling, short, text)
    return {
        _UNITS[name]
        for name in re.findall(r"(?<![^\W\d_])([a-z]+?3?)s?(?![^\W_])", text)
        if name in _UNITS
        and not (
            is_prose
            and name in _DOUBTFUL
            and not re.search(rf"(^|[(\[:=]|\b[ie]n )\s*{name}\s*($|[)\].,])", text)
        )
    }
