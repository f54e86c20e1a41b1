"""Whether the mirror's server would take this ledger's rows."""

from condor_ledger.admin.doctor.model import Finding, Installation, sentence
from condor_ledger.errors import LedgerError
from condor_ledger.mirror.replicator import server_class

_LONGEST_WAIT_SECONDS = 10
_FIX = "The daemon keeps its changes until this is mended. Check the URL in [mirror], and the server's log."


async def check_mirror(installation: Installation) -> Finding:
    if not (settings := installation.config and installation.config.mirror):
        return Finding("mirror", "skipped", "No mirror is configured.")
    try:
        server = server_class()(settings.read_url(), "", min(settings.timeout, _LONGEST_WAIT_SECONDS))
        try:
            version = await server.examine()
        finally:
            await server.close()
    except LedgerError as error:
        return Finding("mirror", "failure", sentence(f"the mirror cannot be written: {error}"), _FIX)
    return Finding("mirror", "ok", f"PostgreSQL {version} answers, and lets the ledger's role write.")
