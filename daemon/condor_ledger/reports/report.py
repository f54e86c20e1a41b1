"""What each report returns."""

from collections.abc import Mapping, Sequence

from msgspec import Struct


class Report(Struct):
    columns: Sequence[str]  # the keys of each row, in order
    rows: Sequence[Mapping[str, object]]
    notes: Sequence[str] = ()  # what a reader must know: a missing input and the setting that supplies it
