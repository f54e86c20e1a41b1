"""The process that holds the bindings. They keep the GIL through network waits, and can exit the process."""

import ctypes
import math
import os
import posixpath
import signal
import subprocess
import sys
import warnings
from contextlib import suppress
from typing import Any, BinaryIO

import msgspec

from condor_ledger.events.history_ads import DAG_ATTRIBUTES, PROGRAM_ATTRIBUTES
from condor_ledger.events.literals import conceal
from condor_ledger.events.model import Value
from condor_ledger.pipes import framed, read_frames
from condor_ledger.record.observations import ON_A_SLOT, JobStatus
from condor_ledger.schedd import history_queries, inspection, messages, restriction, slots
from condor_ledger.schedd.figures import FIGURES, figures_of
from condor_ledger.schedd.guard import INTERRUPTION_COUNTS, INTERRUPTIONS, RESCHEDULINGS, Guard, literal

_PR_SET_PDEATHSIG = 1
_ALWAYS = [
    "ClusterId",
    "ProcId",
    "JobStatus",
    "QDate",
    "EnteredCurrentStatus",
    "JobCurrentStartDate",
    "JobCurrentStartExecutingDate",
    "RemoteHost",
    "LastRemoteHost",
    "ShadowBday",
    "HoldReason",
    "HoldReasonCode",
    "HoldReasonSubCode",
    "LastHoldReason",
    "ReleaseReason",
    "RemoveReason",
    "LedgerAvoidHosts",
    *INTERRUPTION_COUNTS,
    *FIGURES,
]
_LOGS = ("UserLog", "DAGManNodesLog")
# Nothing is kept of their absence, so a job that is in no DAG or batch pays nothing for them.
_WHERE_PRESENT = {name.lower(): name for name in ("JobBatchName", *DAG_ATTRIBUTES)}
_OF_A_NODE = _WHERE_PRESENT | {name.lower(): name for name in PROGRAM_ATTRIBUTES}
_LONGEST_TEXT = 4096


class Bindings:
    def __init__(self) -> None:
        import classad2
        import htcondor2

        self._condor, self._classad = htcondor2, classad2

    def answer(self, request: messages.Request) -> messages.Reply:
        match request:
            case messages.ReadTime():
                # The summary is the schedd's own ad, and comes even from an empty queue.
                only = self._condor.QueryOpt.SummaryOnly
                ads = self._condor.Schedd(self._locate()).query("false", ["ServerTime"], opts=only)
                return messages.Time(ads[-1].get("ServerTime") if ads else None)
            case messages.Query():
                return self._query(request)
            case messages.Act():
                return self._act(request)
            case messages.ReadReleaseLimit():
                return inspection.read_release_limit(self._condor, self._classad, self._locate())
            case messages.Edit():
                return self._edit(
                    request.guard, {name: literal(value) for name, value in request.values.items()}
                )
            case messages.RequireAlso():
                return self._require_also(request)
            case messages.FindRoom():
                return self._find_room(Guard(request.cluster, request.proc, {}), request.costs)
            case messages.HandOver():
                return self._hand_over(request)
            case messages.Restrict():
                return restriction.restrict(self._condor, self._locate(), request.expression)
            case messages.ReadSettings():
                return inspection.read_settings(self._condor, self._classad, request)
            case messages.InspectSchedd():
                return inspection.inspect_schedd(self._condor, self._classad, self._locate(), request)
            case messages.FindJob():
                return inspection.find_job(self._condor.Schedd(self._locate()), request)
            case messages.ReadHistory():
                return history_queries.read_history(self._condor, self._locate(), request)

    def _locate(self) -> Any:
        # Anew each time: a restarted schedd has another address.
        return self._condor.Collector().locate(self._condor.DaemonType.Schedd)

    def _query(self, request: messages.Query) -> messages.Queue:
        location = self._locate()
        projection = [*_ALWAYS, *request.attributes, *_OF_A_NODE.values()]
        projection += ("Iwd", *_LOGS) if request.with_logs else ()
        found = self._condor.Schedd(location).query(request.constraint, projection)
        ads = []
        while found:  # frees each ad as it goes
            ads.append(self._summarise(found.pop(), request))
        return messages.Queue(location["Name"], location["MyAddress"], ads[::-1])

    def _summarise(self, ad: Any, request: messages.Query) -> messages.QueueAd:
        present = {name.lower() for name in ad}
        not_scalar: list[str] = []

        def value(name: str) -> Value:
            return conceal(name, self._value(ad, name, not_scalar)) if name.lower() in present else None

        def number(name: str) -> int | None:
            found = value(name)
            return int(found) if isinstance(found, int | float) and 0 <= found < 2**37 else None

        def text(name: str) -> str | None:
            return found if isinstance(found := value(name), str) else None

        status = number("JobStatus") or 0
        on_a_slot, held = status in ON_A_SLOT, status == JobStatus.HELD
        start_date = number("JobCurrentStartDate") if on_a_slot else None
        executing_date = number("JobCurrentStartExecutingDate") if start_date else None
        logs = [path for name in _LOGS if request.with_logs and (path := text(name))]
        reschedulings = self._count(ad, RESCHEDULINGS) if "numvacatesbyreason" in present else None
        names = list(request.attributes)
        if offered := present.intersection(_OF_A_NODE if "dagmanjobid" in present else _WHERE_PRESENT):
            names += (_OF_A_NODE[key] for key in sorted(offered.difference(map(str.lower, names))))
        return messages.QueueAd(
            ad["ClusterId"],
            ad["ProcId"],
            status,
            number("QDate") or 0,
            number("EnteredCurrentStatus"),
            start_date,
            # Until the process starts, the attribute is still that of the last attempt.
            executing_date if executing_date and start_date and executing_date >= start_date else None,
            text("RemoteHost") if on_a_slot else None,
            text("HoldReason") if held else None,
            number("HoldReasonCode") if held else None,
            number("HoldReasonSubCode") if held else None,
            {name: value(name) for name in names},
            tuple(not_scalar),
            tuple(posixpath.join(text("Iwd") or "/", path) for path in logs),
            self._count(ad, INTERRUPTIONS) if "numvacates" in present else None,
            holds=number("NumHolds") or 0,
            starts=number("NumJobStarts") or 0,
            last_hold_reason=text("LastHoldReason"),
            last_slot=text("LastRemoteHost"),
            other_reason=text("RemoveReason" if status == JobStatus.REMOVED else "ReleaseReason"),
            avoided_hosts=text("LedgerAvoidHosts"),
            figures=figures_of(number, reschedulings),
            has_shadow="shadowbday" in present,
        )

    def _count(self, ad: Any, expression: str) -> int | None:
        ad["LedgerCount"] = self._classad.ExprTree(expression)
        count = self._value(ad, "LedgerCount", [])
        return count if type(count) is int else None

    def _value(self, ad: Any, name: str, not_scalar: list[str]) -> Value:
        """One job's odd attribute must not fail the query for all."""
        try:
            value = ad.eval(name)
        except Exception:
            not_scalar.append(name)
            return None
        if isinstance(value, self._classad.Value):
            if value != self._classad.Value.Undefined:
                not_scalar.append(name)
            return None
        if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
            return value
        if not isinstance(value, str) or len(value) > _LONGEST_TEXT:
            not_scalar.append(name)
        return str(value)[:_LONGEST_TEXT]

    def _act(self, request: messages.Act) -> messages.Totals:
        # The schedd puts a hold's reason, and no other, between quotes as it is, and parses that.
        reason = request.reason.replace('"', '\\"') if request.action == "Hold" else request.reason
        # A reason that is not in a tuple is dropped without a word.
        result = self._condor.Schedd(self._locate()).act(
            self._condor.JobAction[request.action],
            request.guard.constraint(),
            (reason, request.subcode),
        )
        return messages.Totals(result["TotalSuccess"], result["TotalPermissionDenied"], result["TotalError"])

    def _edit(self, guard: Guard, expressions: dict[str, str]) -> messages.Edited:
        schedd = self._condor.Schedd(self._locate())

        def differing() -> list[str] | None:
            ads = schedd.query(guard.constraint(), ["ProcId", *expressions])
            if not ads:
                return None
            return [
                name
                for name, text in expressions.items()
                if self._text_of(ads[0], name).split() != text.split()
            ]

        names = differing()
        if names and len(names) > 1:
            _edit_in_one_transaction(guard, {name: expressions[name] for name in names})
            names = differing()
        if names:
            # A refusal and a miss raise the same error; reading back tells them apart.
            with suppress(self._condor.HTCondorException):
                for name in names:
                    # Without SetDirty a running job's shadow, and so condor_chirp, never sees the value.
                    schedd.edit(
                        guard.constraint(), name, expressions[name], self._condor.TransactionFlag.SetDirty
                    )
            names = differing()
        return messages.Edited(matched=names is not None, kept=names == [])

    def _text_of(self, ad: Any, name: str) -> str:
        """In the old ClassAd syntax, which is what `edit` takes: the new one would double backslashes."""
        if name not in ad:
            return "undefined"
        alone = self._classad.ClassAd({"Value": ad.lookup(name)})
        return str(alone.printOld()).partition("=")[2].strip()

    def _require_also(self, request: messages.RequireAlso) -> messages.Edited:
        ads = self._condor.Schedd(self._locate()).query(request.guard.constraint(), ["Requirements"])
        if not ads:
            return messages.Edited(matched=False, kept=False)
        old = self._text_of(ads[0], "Requirements")
        if request.clause in old:
            return messages.Edited(matched=True, kept=True)
        return self._edit(request.guard, {"Requirements": f"({old}) && ({request.clause})"})

    def _find_room(self, waiting: Guard, costs: dict[str, float]) -> messages.Room:
        jobs = self._condor.Schedd(self._locate()).query(waiting.constraint())
        if not jobs:
            return messages.Room()
        return slots.find_room(self._classad, jobs[0], slots.read_slots(self._condor, costs), costs)

    def _hand_over(self, request: messages.HandOver) -> messages.HandedOver:
        """condor_now takes no constraint, so the schedd evaluates the guards as the last thing before it."""
        guards = [request.waiting, *request.victims.values()]
        room = self._find_room(request.waiting, dict.fromkeys(request.victims, 0))
        if set(room.slots) != request.victims.keys():
            return messages.HandedOver(withheld=messages.NO_LONGER_FITS)
        any_of = " || ".join(f"({guard.constraint()})" for guard in guards)
        if len(self._condor.Schedd(self._locate()).query(any_of, ["ProcId"])) != len(guards):
            return messages.HandedOver(withheld=messages.MOVED_ON)
        try:
            finished = _run(["condor_now", *(f"{guard.cluster}.{guard.proc}" for guard in guards)])
        except OSError as error:
            return messages.HandedOver(error=f"cannot run condor_now: {error.strerror}")
        said = " ".join(finished.stdout.decode(errors="replace").split())[-300:]
        return messages.HandedOver(error=f"condor_now failed: {said}" if finished.returncode else None)


def _edit_in_one_transaction(guard: Guard, expressions: dict[str, str]) -> None:
    """With the bindings each attribute costs the schedd a commit and a scan of its queue, and a shadow can
    fetch half of the values. If this fails, the caller falls back on them.
    """
    pairs = [word for pair in expressions.items() for word in pair]
    with suppress(OSError):
        _run(["condor_qedit", "-forward", "-constraint", guard.constraint(), *pairs])


def _run(command: list[str]) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        preexec_fn=_die_with_parent,
        check=False,
    )


def _die_with_parent() -> None:
    """A call that hangs must not go through after its caller has been killed."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def serve(requests: BinaryIO, replies: BinaryIO) -> None:
    bindings = None
    for encoded in read_frames(requests):
        request = msgspec.msgpack.decode(encoded, type=messages.Request)
        reply: messages.Reply
        try:
            bindings = bindings or Bindings()
            reply = bindings.answer(request)
        except ImportError as error:
            reply = messages.Failure(f"the htcondor bindings are not installed ({error})")
        except Exception as error:
            reply = messages.Failure(" ".join(str(error).split()) or type(error).__name__)
        replies.write(framed(reply))
        replies.flush()


def main() -> None:
    _die_with_parent()
    warnings.simplefilter("ignore")
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever the library prints stays out of the replies
    serve(sys.stdin.buffer, replies)


if __name__ == "__main__":
    main()
