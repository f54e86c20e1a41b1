import re
from pathlib import Path

import pytest

from condor_ledger.config import load_config
from condor_ledger.errors import UsageError

HOOK = 'webhook = "https://chat.example.org/secret"\n'
MAIL = 'email = "ops@example.org"\n'
LOGIN = 'smtp_user = "a"\nsmtp_password_file = "/a"\n'


@pytest.mark.parametrize(
    ("section", "named"),
    [
        ("", "notify.ops: give either"),
        (HOOK + MAIL, "notify.ops: give either"),
        ('webhook = "chat.example.org/secret"', "notify.ops.webhook:"),
        ('webhook = "https://chat.example.org:secret/"', "notify.ops.webhook:"),
        ('webhook_file = "https://chat.example.org/secret"', "notify.ops.webhook_file:"),
        (HOOK + 'format = "teams"', "notify.ops.format:"),
        (HOOK + "smtp_port = 25", "notify.ops.smtp_port:"),
        (HOOK + 'timeout = "0s"', "notify.ops.timeout:"),
        (HOOK + 'quiet = "soon"', "notify.ops.quiet:"),
        (HOOK + 'quiet = "2m"', "notify.ops.max_wait:"),
        (HOOK + 'cool_down = "2d"', "notify.ops.give_up_after:"),
        (HOOK + "sentences = 51", "notify.ops.sentences:"),
        (HOOK + 'cooldown = "1m"', "did you mean `cool_down`"),
        ('email = "a@example.org, b@example.org"', "notify.ops.email:"),
        ('email = "owner"\ndomain = "@example.org"', "notify.ops.domain:"),
        (MAIL + 'domain = "example.org"', "notify.ops.domain:"),
        (MAIL + 'format = "slack"', "notify.ops.format:"),
        (MAIL + 'sender = "ledger"', "notify.ops.sender:"),
        (MAIL + 'smtp_host = "mail.example.org:25"', "notify.ops.smtp_host:"),
        (MAIL + "smtp_port = 0", "notify.ops.smtp_port:"),
        (MAIL + 'smtp_tls = "yes"', "notify.ops.smtp_tls:"),
        (MAIL + 'smtp_user = "a"', "notify.ops.smtp_user:"),
        (MAIL + LOGIN + 'smtp_host = "mail.example.org"\nsmtp_tls = "none"', "notify.ops.smtp_tls:"),
    ],
)
def test_a_mistake_names_its_key_and_never_the_url(tmp_path, section, named):
    path = tmp_path / "config.toml"
    path.write_text(f"[notify.ops]\n{section}")
    with pytest.raises(UsageError, match=re.escape(named)) as raised:
        load_config(path)
    assert "secret" not in str(raised.value)


def test_the_documented_example_loads(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "notifications.md").read_text()
    path = tmp_path / "config.toml"
    path.write_text(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    targets = load_config(path).notify
    assert targets["ops"].kind == "slack"
    assert (targets["owners"].tls, targets["owners"].port) == ("starttls", 587)
