"""Loading what is to be examined, and all checks in the order in which they are told."""

import os
from functools import partial
from pathlib import Path

from condor_ledger import locations
from condor_ledger.admin.doctor import attributes, database, event_log, rights
from condor_ledger.admin.doctor.access import check_access, check_port
from condor_ledger.admin.doctor.condor import Condor, reach_condor
from condor_ledger.admin.doctor.event_log import Sample, check_rotation, sample_log
from condor_ledger.admin.doctor.history import EPOCH, FINAL, check_history
from condor_ledger.admin.doctor.mirror import check_mirror
from condor_ledger.admin.doctor.model import Finding, Installation, describe_account, skipped
from condor_ledger.admin.doctor.quarantine import check_quarantine
from condor_ledger.admin.doctor.settings import check_reconfig, judge, with_installed_defaults
from condor_ledger.config import load_config, load_rules
from condor_ledger.config_files import can_read_all
from condor_ledger.config_secrets import check_secrets
from condor_ledger.errors import UsageError
from condor_ledger.schedd.client import ScheddClient
from condor_ledger.tail.zones import zone_named
from condor_ledger.text import counted
from condor_ledger.web.access import Access

_LONGEST_WAIT_SECONDS = 10


async def examine(installation: Installation) -> list[Finding]:
    state = database.read_state(installation.database) if installation.database else database.DatabaseState()
    timeout = installation.config.queue.timeout if installation.config else _LONGEST_WAIT_SECONDS
    async with ScheddClient(min(timeout, _LONGEST_WAIT_SECONDS)) as client:
        condor, about_schedd = await reach_condor(client, installation)
        condor = with_installed_defaults(condor)
        history, history_rotation = await check_history(client, installation, condor, FINAL)
        path = condor.settings and condor.settings.values.get("EVENT_LOG")
        sample = sample_log(path, zone_named(None)) if path else Sample()
        return [
            Finding("account", "ok", f"Access and rights are judged for {installation.account}."),
            *_check_configuration(installation),
            *event_log.check_configured_sources(installation),
            event_log.check_event_log(installation, condor, has_history=history.status == "ok"),
            *_about_logging(installation, condor, sample),
            history,
            history_rotation,
            *await check_history(client, installation, condor, EPOCH),
            await attributes.check_job_attributes(
                client if condor.can_query else None, installation, sample.recent, state.job_attributes
            ),
            attributes.check_trusted_log(installation, condor),
            attributes.check_editable(installation, condor),
            *about_schedd,
            check_reconfig(condor),
            *await rights.check_rights(client, installation, condor),
            rights.check_condor_now(installation),
            await check_quarantine(client, installation, condor),
            *_about_daemon(installation, state),
            await check_mirror(installation),
        ]


def _about_logging(installation: Installation, condor: Condor, sample: Sample) -> list[Finding]:
    if condor.settings is None or "EVENT_LOG" not in condor.settings.values:
        return skipped(
            "There is no EVENT_LOG.", "rotation", "028-attributes", "transform", "notes", "machine-attributes"
        )
    return [
        judge(condor, lambda settings: check_rotation(settings.values, sample)),
        judge(condor, attributes.check_028),
        judge(condor, partial(attributes.check_transform, installation)),
        judge(condor, attributes.check_notes),
        attributes.check_machine_attributes(installation, sample.recent),
    ]


def _about_daemon(installation: Installation, state: database.DatabaseState) -> list[Finding]:
    unknown = "The configuration cannot be read."
    access, port = skipped(unknown, "access", "port")
    if installation.config:
        port = check_port(installation.config.listen, state.daemon_running)
    if installation.database is None:
        return [*skipped(unknown, "database", "access", "file-system", "pause", "breakers"), port]
    if installation.config:
        access = check_access(installation.account, installation.config, installation.database, state)
    return [
        database.check_database(installation, installation.database, state),
        access,
        database.check_file_system(installation.database),
        *database.check_switches(installation.database, state),
        port,
    ]


def load_installation(given_config: Path | None, given_database: Path | None) -> Installation:
    # An account that may not write the system's database still wants to hear about that installation.
    system = locations.SYSTEM_CONFIG if os.access(locations.SYSTEM_CONFIG, os.F_OK) else None
    path = locations.find_config(given_config) or system
    config, rules, mistakes = None, [], []
    try:
        config = load_config(path)
        rules = load_rules(config, path)
        check_secrets(config, path)
        Access(config.http)  # reads the token files
    except UsageError as error:
        mistakes = str(error).splitlines()
    database = given_database
    if config and not database:  # the one that `run` would write, without making its directory as `run` does
        database = locations.configured_database(path, config) or locations.user_database()
    return Installation(describe_account(os.geteuid()), path, config, rules, mistakes, database)


def _check_configuration(installation: Installation) -> list[Finding]:
    path = installation.config_path
    if installation.mistakes:
        fix = "Correct the file; the daemon does not start with it."
        if path and not can_read_all(path):
            fix = f"Name a file that {installation.account} can read with --config."
        return [Finding("configuration", "failure", _ended(each), fix) for each in installation.mistakes]
    if path is None:
        return [Finding("configuration", "ok", "There is no configuration file, so the defaults apply.")]
    enforcing = sum(rule.enforce for rule in installation.rules)
    rules = f"{counted(len(installation.rules), 'rule')}, {enforcing or 'none'} enforcing"
    return [Finding("configuration", "ok", f"{path} is valid: {rules}.")]


def _ended(mistake: str) -> str:
    return mistake if mistake.endswith((".", "?")) else f"{mistake}."
