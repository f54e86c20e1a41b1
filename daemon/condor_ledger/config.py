"""The configuration file: its keys, and reading it with messages that name the mistake.

Every command imports this, so what only some files need is imported where it is used.
"""

import os
import re
import typing
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from condor_ledger.config_files import ConfigFiles
from condor_ledger.durations import PositiveDuration
from condor_ledger.errors import UsageError
from condor_ledger.events.model import ATTRIBUTE_NAME
from condor_ledger.mirror.settings import MirrorSettings, check_mirror
from condor_ledger.notify.settings import NotifySettings, check_targets
from condor_ledger.rules.decisions import QUARANTINE
from condor_ledger.rules.quarantine import QuarantineSettings
from condor_ledger.rules.settings import BUILT_IN_RULES, BreakerSettings, RuleSettings, WorkSettings
from condor_ledger.schedd.classad_functions import provide_functions_for
from condor_ledger.tail.model import Source

if TYPE_CHECKING:
    from condor_ledger.rules.rule import Rule

DEFAULT_LISTEN = "127.0.0.1:19618"
_T = typing.TypeVar("_T")


class QueueSettings(Struct, frozen=True, forbid_unknown_fields=True):
    reconcile: bool = True
    interval: PositiveDuration = PositiveDuration("60s")
    timeout: PositiveDuration = PositiveDuration("30s")
    discover_logs: bool = False


class PublishSettings(Struct, frozen=True, forbid_unknown_fields=True):
    enabled: bool = False
    refresh: PositiveDuration = PositiveDuration("60s")
    max_hosts: int = 100


class HttpSettings(Struct, frozen=True, forbid_unknown_fields=True):
    token_file: str | None = None
    metrics_token_file: str | None = None
    public: bool = False
    allowed_hosts: tuple[str, ...] = ()
    public_url: str | None = None
    query_timeout: PositiveDuration = PositiveDuration("10s")


class MetricsSettings(Struct, frozen=True, forbid_unknown_fields=True):
    labels: tuple[str, ...] = ()
    max_label_values: int = 20
    worst_offenders: int = 5


class RetentionSettings(Struct, frozen=True, forbid_unknown_fields=True):
    keep: PositiveDuration


class Config(Struct, frozen=True, forbid_unknown_fields=True):
    database: str | None = None
    read_group: str | None = None
    listen: str | None = None
    attributes: tuple[str, ...] = ()
    history: bool = True
    poll: PositiveDuration = PositiveDuration("2s")
    source: tuple[Source, ...] = ()
    http: HttpSettings = HttpSettings()
    metrics: MetricsSettings = MetricsSettings()
    retention: RetentionSettings | None = None
    mirror: MirrorSettings | None = None
    queue: QueueSettings = QueueSettings()
    work: WorkSettings | None = None
    breaker: BreakerSettings = BreakerSettings()
    quarantine: QuarantineSettings | None = None
    publish: PublishSettings = PublishSettings()
    notify: dict[str, NotifySettings] = {}
    rule: tuple[RuleSettings, ...] = BUILT_IN_RULES


def load_config(path: Path | None) -> Config:
    if path is None:
        return Config()
    files = ConfigFiles(path)
    # A key that one file lacks may be in another, so only the whole is checked for missing ones.
    is_alone = len(files.documents) == 1
    mistakes = [
        f"{file}: {mistake}"
        for file, document in files.documents.items()
        for mistake in _mistakes_in_table(document, Config, is_whole=is_alone)
    ]
    if mistakes:
        raise UsageError("\n".join(mistakes))
    try:
        config = _convert(files.merged())
        _check(config)
    except UsageError as error:
        raise _in_files(files, error) from error
    return _anchored(config, files)


def load_rules(config: Config, path: Path | None) -> list["Rule"]:
    from condor_ledger.rules.rule import compile_rules

    settings = config.rule
    provide_functions_for(text for rule in settings for text in rule.expressions)
    if settings == BUILT_IN_RULES and find_spec("classad2") is None:
        settings = tuple(rule for rule in settings if rule.where is None)  # reading logs needs no wheel
    try:
        return compile_rules(settings, config.notify, has_work=config.work is not None)
    except UsageError as error:
        if path is None:
            raise
        raise _in_files(ConfigFiles(path), error) from error


def named_attributes(config: Config, rules: Iterable["Rule"]) -> tuple[str, ...]:
    """The job attributes that the site wants kept, from the queue and from the history."""
    names = [
        *config.attributes,
        *config.metrics.labels,
        *(name for rule in rules for name in rule.attributes),
    ]
    return tuple({name.lower(): name for name in names}.values())


def _in_files(files: ConfigFiles, error: UsageError) -> UsageError:
    return UsageError("\n".join(map(files.attributed, str(error).splitlines())))


def needing_restart(running: Config, new: Config) -> list[str]:
    """The keys that differ, and that a running daemon cannot take up."""
    keys = (
        "database",
        "read_group",
        "listen",
        "history",
        "poll",
        "metrics",
        "mirror",
        "http.query_timeout",
        "source",
        "queue.reconcile",
        "queue.timeout",
        "queue.discover_logs",
    )
    return [key for key in keys if attrgetter(key)(running) != attrgetter(key)(new)]


def convert(document: object, kind: type[_T]) -> _T:
    """Durations are the only types in the schema that msgspec does not know."""
    return msgspec.convert(document, kind, dec_hook=lambda duration, text: duration(text))


def _convert(document: dict[str, Any]) -> Config:
    try:
        return convert(document, Config)
    except msgspec.ValidationError:
        raise UsageError("\n".join(_mistakes_in_table(document, Config))) from None


def _mistakes_in_table(
    table: dict[str, Any], kind: Any, place: str = "", joint: str = "", is_whole: bool = True
) -> Iterator[str]:
    """msgspec stops at the first mistake and names no rule, so each key is tried by itself."""
    fields, heading = {field.name: field for field in msgspec.structs.fields(kind)}, place and f"{place}: "
    for key, value in table.items():
        if key in fields:
            yield from _mistakes_in_value(value, fields[key].type, f"{place}{joint}{key}", ".", is_whole)
        else:
            from difflib import get_close_matches

            close = get_close_matches(key, fields, n=1)
            yield f"{heading}unknown key `{key}`" + (f"; did you mean `{close[0]}`?" if close else "")
    for key, field in fields.items():
        if is_whole and field.required and key not in table:
            yield f"{heading}the key `{key}` is missing"


def _mistakes_in_value(
    value: object, kind: Any, place: str, joint: str = ".", is_whole: bool = True
) -> Iterator[str]:
    container, inner = typing.get_origin(kind), typing.get_args(kind)
    section = next((each for each in (kind, *inner) if hasattr(each, "__struct_fields__")), None)
    if container is tuple and isinstance(value, list):
        for number, entry in enumerate(value, 1):
            name = entry.get("name") if isinstance(entry, dict) else None
            yield from _mistakes_in_value(entry, inner[0], f"{place} {name or number!r}", ": ")
    elif section is None or not isinstance(value, dict):
        try:
            convert(value, kind)
        except msgspec.ValidationError as error:
            problem = str(error).partition(" - at ")[0]
            problem = problem.replace(" | null", "").replace("`str", "`string")  # in TOML's words
            yield f"{place}: {problem[0].lower()}{problem[1:]}"
    elif container is tuple:
        yield f"{place}: write [[{place}]], with double brackets"
    elif container is dict:
        for name, entry in value.items():
            yield from _mistakes_in_value(entry, section, f"{place}.{name}", ".", is_whole)
    else:
        yield from _mistakes_in_table(value, section, place, joint, is_whole)


def _check(config: Config) -> None:
    for name in config.attributes:
        if not ATTRIBUTE_NAME.fullmatch(name):
            raise UsageError(f"attributes: {name!r} is not the name of a job attribute")
    for source in config.source:
        if source.timezone is not None:
            from condor_ledger.tail.zones import zone_named

            try:
                zone_named(source.timezone)
            except UsageError as error:
                raise UsageError(f"source {source.path!r}: {error}") from error
    if not 0 < config.breaker.per_owner <= config.breaker.overall:
        raise UsageError("breaker: per_owner must be 1 or more, and overall at least as high")
    if config.work and not (0 < config.work.reference < 1e18 and ATTRIBUTE_NAME.fullmatch(config.work.speed)):
        raise UsageError(
            "work: `speed` must name a machine attribute, and `reference` be a value of it above 0"
        )
    if not re.fullmatch(r"https?://[^\s/\[\]]+(/\S*)?", config.http.public_url or "http://unset"):
        raise UsageError("http.public_url: it must be a URL such as https://ap.example.org/ledger")
    if re.match(r"https?://[^/]*@", config.http.public_url or ""):
        raise UsageError(
            "http.public_url: take the user name and password out of it, "
            "as every link in the metrics and alerts starts with it"
        )
    _check_metrics(config.metrics)
    check_targets(config.notify)
    if config.quarantine is not None:
        _check_quarantine(config, config.quarantine)
    if config.mirror is not None:
        check_mirror(config.mirror)
    if config.publish.max_hosts < 1:
        raise UsageError("publish.max_hosts: it must be 1 or more")
    if config.listen is not None:
        split_listen(config.listen)


def _check_quarantine(config: Config, settings: QuarantineSettings) -> None:
    for key, problem in settings.mistakes():
        raise UsageError(f"quarantine.{key}: {problem}")
    for name in settings.notify:
        if name not in config.notify:
            raise UsageError(f"quarantine.notify: there is no [notify.{name}] section")
        if config.notify[name].per_owner:
            raise UsageError(f"quarantine.notify: {name} writes to a job's owner, and a host has none")
    if any(rule.name == QUARANTINE for rule in config.rule):
        raise UsageError(f"rule {QUARANTINE!r}: name: [quarantine] has it already")


def _check_metrics(settings: MetricsSettings) -> None:
    taken = {"state", "outcome", "cause", "result", "resource_use", "hold_kind", "job", "instance", "le"}
    for name in settings.labels:
        if not ATTRIBUTE_NAME.fullmatch(name) or name.lower() in taken or name.startswith("__"):
            raise UsageError(f"metrics.labels: {name!r} is no job attribute, or its label name is taken")
        taken.add(name.lower())
    if len(settings.labels) > 3:
        raise UsageError("metrics.labels: each label multiplies the number of series; choose 3 at most")
    if not (0 < settings.max_label_values <= 1000 and 0 <= settings.worst_offenders <= 100):
        raise UsageError(
            "metrics: max_label_values must be from 1 to 1000, and worst_offenders from 0 to 100"
        )


def split_listen(text: str) -> tuple[str, int]:
    host, separator, port = text.rpartition(":")
    if not (separator and port.isascii() and port.isdigit() and int(port) < 65536):
        raise UsageError(f"listen: {text!r} is not HOST:PORT, such as {DEFAULT_LISTEN}")
    return host.strip("[]") or "127.0.0.1", int(port)


def _anchored(config: Config, files: ConfigFiles) -> Config:
    """A relative path starts from the directory of the file that has it, wherever the command is run."""

    def anchor(path: str, file: Path) -> str:
        expanded = os.path.expanduser(path)  # noqa: PTH111 - Path's raises for an unknown user
        return str(file.absolute().parent / expanded)

    def anchor_key(key: str) -> str | None:
        path: str | None = attrgetter(key)(config)
        return path and anchor(path, files.holding(key)[-1])

    origins = [file for file, document in files.documents.items() for _ in document.get("source", ())]
    return replace(
        config,
        database=anchor_key("database"),
        http=replace(
            config.http,
            token_file=anchor_key("http.token_file"),
            metrics_token_file=anchor_key("http.metrics_token_file"),
        ),
        source=tuple(
            replace(source, path=anchor(source.path, file))
            for source, file in zip(config.source, origins, strict=True)
        ),
    )
