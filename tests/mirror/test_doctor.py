import uuid

import pytest

from tests.mirror.ledgers import ledger_with, sync
from tests.support.ledger import ledger
from tests.support.ports import free_port
from tests.support.postgres import PASSWORD, query

pytestmark = pytest.mark.slow


@pytest.fixture
def doctor(tmp_path):
    def finding(url):
        (config := tmp_path / "config.toml").touch(0o600)
        config.write_text(f'[mirror]\nurl = "{url}"')
        said = ledger("doctor", "--config", config, "--db", tmp_path / "d.db", "--format", "csv", check=False)
        assert PASSWORD not in said.stdout + said.stderr
        return next(line for line in said.stdout.splitlines() if line.startswith("mirror,"))

    return finding


def test_a_sound_mirror_is_left_as_it_is(doctor, url, tmp_path):
    assert doctor(url).startswith('mirror,ok,"PostgreSQL ')
    assert query(url, "SELECT 1 FROM pg_tables WHERE schemaname = 'public'") == []
    sync(ledger_with(tmp_path, "ap1", [1]), url, "ap1")
    assert doctor(url).startswith("mirror,ok,")


def test_a_server_that_is_away_or_refuses_the_password(doctor, url):
    assert "Connection refused" in doctor(f"postgresql://ledger:{PASSWORD}@127.0.0.1:{free_port()}/pool")
    assert "password authentication failed" in doctor(url.replace(PASSWORD, "wrong"))


def test_a_role_that_lacks_a_right(doctor, url, tmp_path):
    role = f"role_{uuid.uuid4().hex}"
    query(url, f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    as_role = url.replace("//ledger:", f"//{role}:")
    assert f"the role {role} may not create tables" in doctor(as_role)
    sync(ledger_with(tmp_path, "ap1", [1]), url, "ap1")
    query(url, f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}")
    assert f"the role {role} may not write to ledger_actions" in doctor(as_role)
