"""Durations as people write and read them: 90s, 1h30m, 2d."""

import re

_UNITS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = r"(\d+(?:\.\d+)?)\s*([wdhms])\s*"
_HOURS_UP_TO = 2 * 86400


def parse_duration(text: str) -> float | None:
    """Seconds, or None if the text is no duration."""
    text = text.strip()
    if not re.fullmatch(f"(?:{_PART})+", text):
        return None
    return sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_PART, text))


def format_duration(seconds: float) -> str:
    """A measured time, in its two largest units: 45s, 5m 3s, 24h 0m, 7d 2h."""
    whole = max(0, int(seconds))
    if whole < 60:
        return f"{whole}s"
    large, small = "ms" if whole < 3600 else "hm" if whole < _HOURS_UP_TO else "dh"
    return f"{whole // _UNITS[large]}{large} {whole % _UNITS[large] // _UNITS[small]}{small}"


def format_limit(seconds: float) -> str:
    """A chosen time, exactly and without empty units: 24h, 1h 30m, 7d."""
    rest, parts = max(0, round(seconds)), []
    for unit in "dhms" if rest >= _HOURS_UP_TO else "hms":
        amount, rest = divmod(rest, _UNITS[unit])
        if amount:
            parts.append(f"{amount}{unit}")
    return " ".join(parts) or "0s"
