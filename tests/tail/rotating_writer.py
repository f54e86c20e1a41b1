"""A model of how HTCondor writes and rotates its global event log, with the races seen on real pools.

Each event is the submission of a new cluster, so a reader's result can be checked by cluster id. As a
program: python -m tests.tail.rotating_writer PATH --events 1000
"""

import argparse
import json
import os
import random
import time
from datetime import UTC, datetime
from pathlib import Path
from xml.sax.saxutils import escape

FORMATS = ("text", "json", "xml")
START = 1_750_000_000


def record(style, number, cluster, moment, text):
    """A 000 (`text` is the schedd's address) or a 008."""
    at = datetime.fromtimestamp(moment, UTC)
    if style in ("text", "iso"):
        stamp = f"{at:%m/%d %H:%M:%S}" if style == "text" else f"{at:%Y-%m-%d %H:%M:%S}.000Z"
        job = "-01.-01.-01" if cluster < 0 else f"{cluster:03}.000.000"
        body = f"Job submitted from host: {text}" if number == 0 else text
        return f"{number:03} ({job}) {stamp} {body}\n...\n".encode()
    ad = {"SubmitHost" if number == 0 else "Info": text}
    ad |= {"MyType": "SubmitEvent" if number == 0 else "GenericEvent", "EventTypeNumber": number}
    ad |= {"EventTime": f"{at:%Y-%m-%dT%H:%M:%S}.000"}
    if cluster >= 0:
        ad |= {"Cluster": cluster, "Proc": 0, "Subproc": 0}
    if style == "json":
        return json.dumps(ad, indent=2).encode() + b"\n"
    values = {k: f"<i>{v}</i>" if isinstance(v, int) else f"<s>{escape(v)}</s>" for k, v in ad.items()}
    return ("<c>\n" + "".join(f'    <a n="{k}">{v}</a>\n' for k, v in values.items()) + "</c>\n").encode()


def submit(cluster, style="iso", moment=None):
    return record(style, 0, cluster, moment or START + cluster, "<192.0.2.1:9618?alias=ap.example.org>")


class RotatingWriter:
    def __init__(self, path, style="text", max_size=10**9, max_rotations=1, now=START):
        self.path, self.style = Path(path), style
        self.max_size, self.max_rotations, self.now = max_size, max_rotations, now
        self.written = []  # cluster ids, in the order of writing
        self._header = None
        self._next = {"sequence": 1, "offset": 0}
        self._files = 0

    def write(self, count=1):
        for _ in range(count):
            if self.path.exists() and self.path.stat().st_size > self.max_size:
                self.rotate()
            self.begin()
            self._append(self.path, self.next_event())

    def repeat(self):
        """Log the last event again, byte for byte, as HTCondor does with a hold."""
        self.begin()
        self.written.append(self.written[-1])
        self._append(self.path, self._last)

    def write_late(self, age=1):
        """Append to a file that has been rotated already, if it is still there."""
        if self.rotated(age).exists():
            self._append(self.rotated(age), self.next_event())

    def next_event(self):
        self.now += 1
        self.written.append(max(self.written[-1:], default=0) + 1)
        self._last = submit(self.written[-1], self.style, self.now)
        return self._last

    def begin(self, doubled=False):
        """Start the live file with a header if there is none."""
        if self.path.exists() and self.path.stat().st_size:
            return
        self._files += 1
        identifier = f"0.{os.getpid()}.{START}.1.{self._next['sequence']}.{self.now}.{self._files}"
        self._header = {"ctime": self.now, "id": identifier, "size": 0, **self._next}
        self._next = {"sequence": 1, "offset": 0}
        self._append(self.path, self._format(self._header))
        if doubled:
            self._append(self.path, self._format(self._header | self._next | {"id": f"9{identifier}"}))

    def rotate(self, reset=False, header_style=None):
        for _ in self.rotation_steps(reset, header_style):
            pass

    def rotation_steps(self, reset=False, header_style=None):
        """Rotate, pausing wherever a reader could poll. With `reset`, the next header starts over at 1."""
        header = self._header | {"size": self.path.stat().st_size}
        if not reset:
            # In JSON the old header cannot be read back, so the count never gets anywhere.
            sequence, offset = (0, 0) if self.style == "json" else (header["sequence"], header["offset"])
            self._next = {"sequence": sequence + 1, "offset": offset + header["size"]}
        if self.style == "json":
            header |= {"ctime": self.now, "id": "", "sequence": 0, "offset": 0}
        with self.path.open("r+b") as file:
            file.write(self._format(header, header_style))
        yield
        for age in range(self.max_rotations - 1, 0, -1):
            if self.rotated(age).exists():
                self.rotated(age).rename(self.rotated(age + 1))
                yield
        self.path.rename(self.rotated(1))

    def rotated(self, age):
        return self.path.with_name(f"{self.path.name}.{'old' if self.max_rotations == 1 else age}")

    def _format(self, header, style=None):
        text = (
            "Global JobLog: ctime={ctime} id={id} sequence={sequence} size={size} events=0 offset={offset} "
            f"event_off=0 max_rotation={self.max_rotations} creator_name=<>"
        )
        return record(style or self.style, 8, -1, self.now, text.format(**header).ljust(256))

    @staticmethod
    def _append(path, data):
        with path.open("ab") as file:
            file.write(data)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    parser.add_argument("--format", choices=FORMATS, default="text")
    parser.add_argument("--events", type=int, default=1000)
    parser.add_argument("--max-size", type=int, default=30_000)
    parser.add_argument("--max-rotations", type=int, default=200)
    parser.add_argument("--rate", type=float, default=1000, help="events a second")
    parser.add_argument("--races", type=float, default=0.1, help="chance of each race at a rotation")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chance = random.Random(options.seed)
    writer = RotatingWriter(options.path, options.format, max_rotations=options.max_rotations)
    began = time.monotonic()
    while len(writer.written) < options.events:
        time.sleep(max(0, began + len(writer.written) / options.rate - time.monotonic()))
        if writer.written and writer.path.stat().st_size > options.max_size:
            writer.rotate(reset=chance.random() < options.races)
            writer.begin(doubled=chance.random() < options.races)
            if chance.random() < options.races:
                writer.write_late()
                continue
        writer.write()


if __name__ == "__main__":
    main()
