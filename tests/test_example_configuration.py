from condor_ledger.config import load_config, load_rules

EVERY_PART = """
database = "/var/lib/condor-ledger/ledger.db"
listen = "127.0.0.1:19618"
attributes = ["TIER"]

[[source]]
path = "/var/log/condor/EventLog"

[publish]
enabled = true

[work]
speed = "KFlops"
reference = 2000000

[mirror]
url = "postgresql://ledger@db.example.org/pool"

[notify.ops]
webhook = "https://chat.example.org/hooks/abc"

[[rule]]
name = "runaway"
where = 'TIER =!= "Critical"'
clock = "attempt"
limit = "24h"
warn_at = 0.8
notify = ["ops"]
action = "hold"
enforce = true
"""


def test_a_configuration_with_every_part_loads(tmp_path):
    (path := tmp_path / "config.toml").write_text(EVERY_PART)
    config = load_config(path)
    assert config.mirror.url == "postgresql://ledger@db.example.org/pool"
    assert [rule.name for rule in load_rules(config, path)] == ["runaway"]
