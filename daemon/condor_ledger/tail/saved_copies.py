"""Logs that were compressed, or saved by an editor or a shell, turned back into what HTCondor wrote.

A file counts as other text only if it holds events or ads once it is converted. So no damage makes a UTF-8
log pass for UTF-16. A BOM, CRLF and Windows-1252 need no conversion, as the parser reads them in place.
"""

import codecs
import gzip
import io
import json
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum
from typing import IO

from condor_ledger.events.history_signs import signs_of_history
from condor_ledger.events.parse import looks_like_event_log
from condor_ledger.tail.fingerprint import SNIFF_BYTES
from condor_ledger.tail.stand_ins import read_at

GZIP_MAGIC = b"\x1f\x8b"
GZIP_ERRORS = EOFError, gzip.BadGzipFile, zlib.error

_INFLATE_BYTES = 8192  # zlib drops what it has inflated of a piece that turns out to be corrupt


class SavedAs(Enum):
    GZIP = "is compressed"
    OTHER_TEXT = "is not UTF-8 with LF or CRLF line ends, so it cannot be followed"

    def refusal(self, path: str) -> str:
        return f"{path} {self.value}: read it with `condor-ledger import`"


def inflate(file: IO[bytes]) -> Iterator[bytes]:
    """Raises one of GZIP_ERRORS after all that is undamaged."""
    with gzip.open(file) as inflated:
        yield from iter(lambda: inflated.read1(_INFLATE_BYTES), b"")


def gzip_problem(error: Exception) -> str:
    fault = "cut short" if isinstance(error, EOFError) else "corrupt"
    return f"the gzip data is {fault}, so the rest is missing"


def convert(head: bytes, chunks: Iterable[bytes]) -> Iterator[bytes] | None:
    """The chunks of a log that begins with `head`, as UTF-8 with LF. None if it needs no conversion.

    Half a character at the end is left out, so the result of a file that grows only grows too.
    """
    encoding = json.detect_encoding(head)  # a log begins with a BOM or with ASCII, as JSON does

    def as_utf_8(chunks: Iterable[bytes]) -> Iterator[bytes]:
        decoder = codecs.getincrementaldecoder(encoding)("replace")
        return (decoder.decode(chunk).encode() for chunk in chunks)

    is_wide = not encoding.startswith("utf-8")
    if is_wide:
        head, chunks = b"".join(as_utf_8([head])), as_utf_8(chunks)
    # Beside an LF, a CR is a job's own text, damage, or half of a CRLF.
    if has_lone_cr := b"\r" in head.rstrip() and b"\n" not in head.rstrip():
        head, chunks = head.replace(b"\r", b"\n"), (chunk.replace(b"\r", b"\n") for chunk in chunks)
    is_other_text = (is_wide or has_lone_cr) and (looks_like_event_log(head) or signs_of_history(head))
    return iter(chunks) if is_other_text else None


def not_a_log(name: str, instead: object = None) -> str:
    """`instead` is what `signs_of_history` has said."""
    return f"{name} is not an HTCondor event log or history" + (
        f": {instead}" if isinstance(instead, str) else ""
    )


def read_head(descriptor: int) -> tuple[bytes, SavedAs | None]:
    """The start of a file as `import` would read it, and how it was saved if it is a saved copy."""
    head, saved_as = read_at(descriptor, SNIFF_BYTES, 0), None
    if head.startswith(GZIP_MAGIC):
        pieces, head, saved_as = inflate(io.BytesIO(head)), b"", SavedAs.GZIP
        with suppress(*GZIP_ERRORS):
            while len(head) < SNIFF_BYTES and (piece := next(pieces, b"")):
                head += piece
    if converted := convert(head, [head]):
        return b"".join(converted), saved_as or SavedAs.OTHER_TEXT
    return head, saved_as
