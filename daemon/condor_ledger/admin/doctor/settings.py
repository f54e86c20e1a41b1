"""HTCondor's settings twice over: as its files have them, and as the schedd read them last."""

from collections.abc import Callable

from msgspec.structs import replace

from condor_ledger.admin import condor_config
from condor_ledger.admin.doctor.condor import SETTINGS, Condor
from condor_ledger.admin.doctor.model import RECONFIG, Finding
from condor_ledger.schedd.messages import Settings
from condor_ledger.text import listed

_DEFAULTS_THAT_VARY = ("JOB_EPOCH_HISTORY", *(name for name in SETTINGS if name.startswith("SYSTEM_")))
_GRAVITY = {"skipped": 0, "ok": 0, "warning": 1, "failure": 2}


def with_installed_defaults(condor: Condor) -> Condor:
    """The bindings fill the files' gaps with their own defaults, which another version need not share."""
    files, running = condor.settings, condor.running
    if files is None or (condor.schedd and condor.schedd.version == files.bindings_version):
        return condor
    values = dict(files.values)
    for name in _DEFAULTS_THAT_VARY:
        try:
            values[name] = condor_config.setting(name)
        except condor_config.NoAnswer:
            values[name] = (running or files).values.get(name, "")
    return replace(condor, settings=replace(files, values={k: v for k, v in values.items() if v}))


def judge(condor: Condor, check: Callable[[Settings], Finding]) -> Finding:
    """Checks both, and says which is at fault if they fare differently."""
    assert condor.settings
    files = check(condor.settings)
    running = check(condor.running) if condor.running else files
    if files == running or not (_GRAVITY[files.status] or _GRAVITY[running.status]):
        return running
    if not _GRAVITY[files.status]:
        message = f"HTCondor's files are right, but the running schedd has not read them. {running.message}"
        return Finding(running.check, running.status, message, *RECONFIG)
    if not _GRAVITY[running.status]:
        message = f"The running schedd is right, but HTCondor's files have changed since. {files.message}"
        return replace(files, message=message)
    return replace(
        files,
        status=max(files.status, running.status, key=_GRAVITY.__getitem__),
        message=f"By HTCondor's files: {files.message} By the running schedd: {running.message}",
    )


def check_reconfig(condor: Condor) -> Finding:
    if condor.settings is None or condor.schedd is None:
        return Finding("reconfig", "skipped", "There is no running schedd to compare with the files.")
    if condor.running is None:
        message = "The schedd does not tell its settings, so only HTCondor's files are judged."
        return Finding("reconfig", "skipped", message)
    files, running = condor.settings.values, condor.running.values
    differing = [name for name in SETTINGS if _words(files.get(name)) != _words(running.get(name))]
    if not differing:
        return Finding("reconfig", "ok", "The schedd runs with the settings that HTCondor's files have.")
    message = f"The running schedd and HTCondor's files differ in {listed(differing)}."
    fix = "`condor_config_val -schedd NAME` shows the schedd's. If the files are right, run as root:"
    return Finding("reconfig", "warning", message, fix, RECONFIG[1])


def _words(value: str | None) -> list[str]:
    return (value or "").split()
