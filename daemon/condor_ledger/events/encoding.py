"""Raw bytes as a string with one character per code unit, so that an index gives a file offset."""

import codecs
import re

SNIFFED_BYTES = 4
UTF_8 = "utf-8"

_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
# Bytes that are not UTF-8 are most often a Western code page.
_STRAY_BYTES = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(0x80, 0x100)}


def sniff(head: bytes) -> str:
    """The encoding of a file that starts with `head`. Without a BOM, UTF-16 shows by its zero bytes."""
    zeros = [byte == 0 for byte in head[:SNIFFED_BYTES]]
    if head.startswith(codecs.BOM_UTF16_LE) or zeros == [False, True, False, True]:
        return "utf-16-le"
    if head.startswith(codecs.BOM_UTF16_BE) or zeros == [True, False, True, False]:
        return "utf-16-be"
    return UTF_8


def unit_size(encoding: str) -> int:
    return 1 if encoding == UTF_8 else 2


def code_units(data: bytes, encoding: str) -> str:
    if encoding == UTF_8:
        return str(data, "latin-1")
    return _ASTRAL.sub(_surrogate_pair, str(data[: len(data) & ~1], encoding, "surrogatepass"))


def _surrogate_pair(found: re.Match[str]) -> str:
    high, low = divmod(ord(found[0]) - 0x10000, 0x400)
    return chr(0xD800 + high) + chr(0xDC00 + low)


def decode(units: str, encoding: str) -> str:
    """The text that some code units stand for, with Unix line ends."""
    if "\r" in units:
        units = units.replace("\r\r\n", "\n").replace("\r\n", "\n")
    if units.isascii():
        return units
    if encoding == UTF_8:
        return units.encode("latin-1").decode(UTF_8, "surrogateescape").translate(_STRAY_BYTES)
    return units.encode(encoding, "surrogatepass").decode(encoding, "replace")
