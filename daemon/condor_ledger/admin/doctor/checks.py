"""All checks, in the order in which they are told."""

from condor_ledger.admin.doctor import attributes, database, event_log, rights
from condor_ledger.admin.doctor.access import check_access, check_port
from condor_ledger.admin.doctor.condor import Condor, reach_condor
from condor_ledger.admin.doctor.event_log import Sample, check_rotation, sample_log
from condor_ledger.admin.doctor.findings import Finding
from condor_ledger.admin.doctor.installation import Installation, check_configuration
from condor_ledger.schedd.client import ScheddClient
from condor_ledger.tail.zones import zone_named

_LONGEST_WAIT_SECONDS = 10


async def examine(installation: Installation) -> list[Finding]:
    contents = (
        database.read_contents(installation.database) if installation.database else database.DatabaseState()
    )
    timeout = installation.config.queue.timeout if installation.config else _LONGEST_WAIT_SECONDS
    async with ScheddClient(min(timeout, _LONGEST_WAIT_SECONDS)) as client:
        condor, about_schedd = await reach_condor(client, installation)
        path = condor.settings and condor.settings.values.get("EVENT_LOG")
        sample = sample_log(path, zone_named(None)) if path else Sample()
        return [
            Finding("account", "ok", f"Access and rights are judged for {installation.account}."),
            *check_configuration(installation),
            *event_log.check_configured_sources(installation),
            event_log.check_event_log(installation, condor),
            *_about_logging(installation, condor, sample),
            await attributes.check_job_attributes(
                client if condor.can_query else None, installation, sample.recent, contents.job_attributes
            ),
            attributes.check_trusted_log(installation, condor),
            attributes.check_editable(installation, condor),
            *about_schedd,
            *await rights.check_rights(client, installation, condor),
            rights.check_condor_now(installation),
            *_about_daemon(installation, contents),
        ]


def _about_logging(installation: Installation, condor: Condor, sample: Sample) -> list[Finding]:
    if condor.settings is None or "EVENT_LOG" not in condor.settings.values:
        checks = ("rotation", "028-attributes", "transform", "notes", "machine-attributes")
        return [Finding(check, "skipped", "There is no EVENT_LOG.") for check in checks]
    return [
        check_rotation(condor.settings.values, sample),
        attributes.check_028(condor.settings),
        attributes.check_transform(installation, condor.settings),
        attributes.check_notes(condor.settings),
        attributes.check_machine_attributes(installation, sample.recent),
    ]


def _about_daemon(installation: Installation, contents: database.DatabaseState) -> list[Finding]:
    unknown = "The configuration cannot be read."
    access, port = Finding("access", "skipped", unknown), Finding("port", "skipped", unknown)
    if installation.config:
        port = check_port(installation.config.listen, contents.daemon_running)
    if installation.database is None:
        checks = ("database", "access", "file-system", "pause", "breakers")
        return [*(Finding(check, "skipped", unknown) for check in checks), port]
    if installation.config:
        access = check_access(installation.account, installation.config, installation.database, contents)
    return [
        database.check_database(installation, installation.database, contents),
        access,
        database.check_file_system(installation.database),
        *database.check_switches(installation.database, contents),
        port,
    ]
