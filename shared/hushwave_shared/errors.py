"""The root of Hushwave's exceptions, and those that both sides raise."""

from pydantic import ValidationError

# The words for each kind of bound, by the type of pydantic's error.
_BOUNDS = {
    "greater_than": "above",
    "greater_than_equal": "at least",
    "less_than": "below",
    "less_than_equal": "at most",
}


class HushwaveError(Exception):
    """Base of every error that Hushwave raises on purpose. No message holds a reading."""


class InvalidInput(HushwaveError, ValueError):
    """`field` holds something that cannot be accepted."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(field, problem)
        self.field = field
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.field}: {self.problem}"


class LimitExceeded(InvalidInput):
    """The input is well formed, but larger than `limits` allows."""


def invalid_input(error: ValidationError, whole: str = "body") -> InvalidInput:
    """Name the first fault that pydantic found, without echoing the input."""
    faults = error.errors(include_url=False, include_input=False)
    # A misspelt field is reported as both unknown and missing. "Unknown" points at the cause.
    fault = next((each for each in faults if each["type"] == "extra_forbidden"), faults[0])
    path = [str(part)[:64] for part in fault["loc"] if not str(part).startswith("<")]
    cause = fault.get("ctx", {}).get("error")
    if isinstance(cause, InvalidInput):
        if path[-1:] != [cause.field]:
            path.append(cause.field)
        return type(cause)(".".join(path), cause.problem)
    if fault["type"] == "extra_forbidden":
        problem = "unknown field; check its spelling or remove it"
    elif fault["type"] == "union_tag_invalid":
        problem = f"name must be one of {fault['ctx']['expected_tags']}"
    elif fault["type"] in _BOUNDS:
        # Pydantic's own message writes 1e49 out in full.
        (bound,) = fault["ctx"].values()
        problem = f"must be {_BOUNDS[fault['type']]} {bound:,.15g}"
    else:
        problem = fault["msg"].removeprefix("Value error, ")
    return InvalidInput(".".join(path) or whole, problem)
