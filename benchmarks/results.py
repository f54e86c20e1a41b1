"""One line of the results table."""

from typing import NamedTuple


class Result(NamedTuple):
    measure: str
    found: str
    target: str = ""
    met: bool | None = None

    def __str__(self) -> str:
        verdict = "" if self.met is None else "met" if self.met else "**missed**"
        return f"| {self.measure} | {self.found} | {self.target} | {verdict} |"


def at_most(measure: str, value: float, limit: float, unit: str, digits: int = 2) -> Result:
    return Result(measure, f"{value:,.{digits}f}{unit}", f"at most {limit:,g}{unit}", value <= limit)


def at_least(measure: str, value: float, limit: float, unit: str) -> Result:
    return Result(measure, f"{value:,.2f}{unit}", f"at least {limit:,g}{unit}", value >= limit)
