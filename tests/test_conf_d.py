"""A configuration in several files."""

import tempfile
from pathlib import Path

import pytest

from condor_ledger.config import load_config, load_rules
from condor_ledger.config_secrets import check_secrets
from condor_ledger.errors import UsageError

WEBHOOK = '[notify.ops]\nwebhook = "https://chat.example.org/hooks/abc"\n'


def rule(name, more=""):
    return f'[[rule]]\nname = "{name}"\naction = "hold"\nclock = "attempt"\nlimit = "1h"\n{more}\n'


@pytest.fixture
def folder():
    # Not under pytest's tmp_path, where no file is world-readable.
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        Path(name, "conf.d").mkdir()
        for each in (Path(name), Path(name, "conf.d")):
            each.chmod(0o755)
        yield Path(name)


def write(folder, main="", **others):
    texts = {"config.toml": main} | {f"conf.d/{name}.toml": text for name, text in others.items()}
    for name, text in texts.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o644)
    return folder / "config.toml"


def mistakes(path):
    try:
        config = load_config(path)
        load_rules(config, path)
        check_secrets(config, path)
    except UsageError as error:
        return str(error).replace(f"{path.parent}/", "").splitlines()
    return []


def test_tables_are_merged_rules_appended_and_the_last_value_counts(folder):
    path = write(
        folder,
        'attributes = ["A"]\n[queue]\ninterval = "5s"\ntimeout = "6s"\n[retention]\n' + rule("main"),
        b='attributes = ["B"]\n[queue]\ntimeout = "8s"\n' + rule("b"),
        a='[queue]\ntimeout = "7s"\n[retention]\nkeep = "9d"\n' + rule("a"),
    )
    for ignored in (".draft.toml", "a.toml.rpmnew", "a.toml~"):
        (folder / "conf.d" / ignored).write_text("no TOML")

    config = load_config(path)

    assert [each.name for each in config.rule] == ["main", "a", "b"]
    assert config.attributes == ("B",)
    assert (config.queue.interval, config.queue.timeout, config.retention.keep) == (5, 8, 9 * 86400)


def test_a_relative_path_starts_from_its_own_file(folder):
    source = '[[source]]\npath = "log"\n'
    config = load_config(
        write(folder, f'database = "db"\n{source}', a=f'http.token_file = "token"\n{source}')
    )

    assert [each.path for each in config.source] == [f"{folder}/log", f"{folder}/conf.d/log"]
    assert (config.database, config.http.token_file) == (f"{folder}/db", f"{folder}/conf.d/token")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("listen = ", "conf.d/a.toml is not valid TOML"),
        ("[queue]\nintervall = 1", "conf.d/a.toml: queue: unknown key `intervall`"),
        ('listen = "9618"', "conf.d/a.toml: listen: '9618' is not HOST:PORT"),
        ("[retention]", "conf.d/a.toml: retention: the key `keep` is missing"),
        ('[rule]\nname = "x"', "conf.d/a.toml: rule: write [[rule]]"),
        ('[[rule]]\naction = "hold"', "conf.d/a.toml: rule 1: the key `name` is missing"),
        ('[[source]]\npath = "x"\ntimezone = "Mars"', "conf.d/a.toml: source 'x': unknown time zone"),
        (rule("a.b", 'where = "A = 1"'), "conf.d/a.toml: rule 'a.b': where:"),
        (rule("main"), "config.toml, conf.d/a.toml: rule 'main': name: another rule has it already"),
        (WEBHOOK, "conf.d/a.toml: notify.ops.webhook: it holds a secret"),
        ('http.token_file = "b.toml"', "conf.d/a.toml: http.token_file: every account can read conf.d/b"),
    ],
)
def test_a_mistake_names_its_file(folder, text, message):
    main = 'listen = "localhost:1"\n[http]\n[[source]]\npath = "log"\n' + rule("main")
    (mistake,) = mistakes(write(folder, main, a=text, b="[http]\n[queue]\n" + rule("b")))
    assert mistake.startswith(message)


def test_only_the_file_with_the_secret_must_be_private(folder):
    path = write(folder, rule("main", 'notify = ["ops"]'), a=WEBHOOK)
    assert "`chmod o-rwx conf.d/a.toml`" in mistakes(path)[0]

    (folder / "conf.d/a.toml").chmod(0o600)
    assert mistakes(path) == []


def test_a_secret_that_a_private_file_replaces_is_still_refused(folder):
    path = write(folder, WEBHOOK, a=WEBHOOK.replace("abc", "new"))
    (folder / "conf.d/a.toml").chmod(0o600)

    (mistake,) = mistakes(path)
    assert mistake.startswith("config.toml: notify.ops.webhook: it holds a secret")


def test_a_file_that_cannot_be_read_is_not_passed_over(folder):
    (folder / "conf.d/a.toml").symlink_to("gone")
    assert mistakes(write(folder)) == [
        "cannot read the configuration conf.d/a.toml: No such file or directory"
    ]
