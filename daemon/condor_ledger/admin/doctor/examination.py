"""All checks, in the order in which they are told."""

from condor_ledger.admin.doctor import attributes, database, event_log, evidence, rights
from condor_ledger.admin.doctor.access import check_access
from condor_ledger.admin.doctor.condor import Condor, reach_condor
from condor_ledger.admin.doctor.findings import Finding
from condor_ledger.admin.doctor.port import check_port
from condor_ledger.admin.doctor.rotation import check_rotation
from condor_ledger.admin.doctor.sample import Sample, sample_log
from condor_ledger.admin.doctor.subject import Subject, check_configuration
from condor_ledger.schedd.client import ScheddClient
from condor_ledger.tail.zones import zone_named

_LONGEST_WAIT_SECONDS = 10


async def examine(subject: Subject) -> list[Finding]:
    contents = await database.read_contents(subject.database) if subject.database else database.Contents()
    patience = subject.config.queue.timeout if subject.config else _LONGEST_WAIT_SECONDS
    async with ScheddClient(min(patience, _LONGEST_WAIT_SECONDS)) as client:
        condor, about_schedd = await reach_condor(client, subject)
        path = condor.settings and condor.settings.values.get("EVENT_LOG")
        sample = sample_log(path, zone_named(None)) if path else Sample()
        return [
            Finding("account", "ok", f"Access and rights are judged for {subject.account}."),
            *check_configuration(subject),
            *event_log.check_configured_sources(subject),
            event_log.check_event_log(subject, condor),
            *_about_logging(subject, condor, sample),
            await attributes.check_job_attributes(
                client if condor.can_query else None, subject, sample.recent, contents.job_attributes
            ),
            evidence.check_trusted_log(subject, condor),
            evidence.check_editable(subject, condor),
            *about_schedd,
            *await rights.check_rights(client, subject, condor),
            rights.check_condor_now(subject),
            *_about_daemon(subject, contents),
        ]


def _about_logging(subject: Subject, condor: Condor, sample: Sample) -> list[Finding]:
    if condor.settings is None or "EVENT_LOG" not in condor.settings.values:
        checks = ("rotation", "028-attributes", "transform", "notes", "machine-attributes")
        return [Finding(check, "skipped", "There is no EVENT_LOG.") for check in checks]
    return [
        check_rotation(condor.settings.values, sample),
        attributes.check_028(condor.settings),
        attributes.check_transform(subject, condor.settings),
        attributes.check_notes(condor.settings),
        attributes.check_machine_attributes(subject, sample.recent),
    ]


def _about_daemon(subject: Subject, contents: database.Contents) -> list[Finding]:
    unknown = "The configuration cannot be read."
    access, port = Finding("access", "skipped", unknown), Finding("port", "skipped", unknown)
    if subject.config:
        port = check_port(subject.config.listen, contents.daemon_running)
    if subject.database is None:
        checks = ("database", "access", "file-system", "pause", "breakers")
        return [*(Finding(check, "skipped", unknown) for check in checks), port]
    if subject.config:
        access = check_access(subject.account, subject.config, subject.database, contents)
    return [
        database.check_database(subject, subject.database, contents),
        access,
        database.check_file_system(subject.database),
        *database.check_switches(subject.database, contents),
        port,
    ]
