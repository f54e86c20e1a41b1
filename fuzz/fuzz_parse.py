"""Fuzz one of the parsers: python -m fuzz.fuzz_parse text|json|xml|history WORK_DIR [LIBFUZZER_OPTION...]"""

import random
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["condor_ledger"]):
    from fuzz.invariants import check, check_history

from condor_ledger.events.framing import Layout
from tests.events.history_text import SMALL_SAMPLES
from tests.events.reading import RECORDS, ad, as_json, as_xml, record
from tests.events.test_text_events import CASES

# Coverage cannot lead the fuzzer through a regular expression, so it gets the words that they look for.
TOKENS = [
    *("\n...\n", "\r\n", "\0", "\n\t", ' = "', '\\"', "\\ud800", "1e999", "-1", "9" * 19, "ClaimId"),
    *("005 (001.000.000) 02/29 02:30:00 ", "008 (-01.-01.-01) 2024-10-27 02:30:00.5Z Global JobLog: ctime=1"),
    *('{\n  "', "[", "\\/Expr(", '<c>\n    <a n="', "</c>", "</a>", "<l>", "<e>", "<un/>", "&#xd800;"),
    *("\n*** EPOCH ", ' Owner = "a"\n', "\n\n", " = '", "'\n", '\\"\n', "MachineAttrX0 = ", "EpochWriteDate"),
]


def seeds(log_format: str) -> list[str]:
    if log_format == "history":
        return SMALL_SAMPLES
    if log_format == "text":
        return [*RECORDS, *(record(event.number, body) for event, body, _ in CASES)]
    write = {"json": as_json, "xml": as_xml}[log_format]
    return [write(ad(event.number, **attributes)) for event, _, attributes in CASES]


def fuzz_one(data: bytes) -> None:
    check(data, random.Random(data).choices(range(len(data) + 1), k=3))


def fuzz_history(data: bytes) -> None:
    chance = random.Random(data)
    check_history(data, chance.choices(range(len(data) + 1), k=3), chance.choice([*Layout]))


def main(log_format: str, work_dir: str, *options: str) -> None:
    work = Path(work_dir)
    corpus, dictionary = work / log_format, work / "tokens"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds(log_format)):
        (corpus / f"seed-{number}").write_bytes(seed.encode())
    escaped = ("".join(f"\\x{byte:02x}" for byte in token.encode()) for token in TOKENS)
    dictionary.write_text("".join(f'"{token}"\n' for token in escaped))
    defaults = [f"-dict={dictionary}", f"-artifact_prefix={work}/", "-max_len=2048", "-timeout=5"]
    atheris.Setup(
        [sys.argv[0], str(corpus), *defaults, *options], fuzz_history if log_format == "history" else fuzz_one
    )
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
