import math
import socket

import pytest

from tests.support.receivers import MailReceiver


async def test_each_owner_gets_one_mail_about_their_own_jobs(office, smtp):
    office.configure(email="owner", domain="example.org", **smtp.settings)
    await office.decide(300, owner="alice")
    await office.decide(1, owner="bob")
    await office.after(5)
    mails = {mail.message["To"]: mail for mail in smtp.mails}
    assert sorted(mail.recipients for mail in smtp.mails) == [["alice@example.org"], ["bob@example.org"]]
    assert mails["alice@example.org"].message["Subject"] == "condor-ledger: 300 decisions by runaway"
    assert "--owner bob" in mails["bob@example.org"].text
    assert "alice" not in mails["bob@example.org"].text


async def test_an_owner_s_cool_down_or_full_mailbox_holds_up_no_other(office, smtp):
    office.configure(email="owner", **smtp.settings)
    smtp.refused |= {"full@localhost": "452 mailbox full", "gone@localhost": "550 no such user"}
    for owner in ("full", "gone", "alice", "alice", "bob"):
        await office.decide(owner=owner)
        await office.after(5)
    assert [mail.recipients for mail in smtp.mails] == [["alice@localhost"], ["bob@localhost"]]
    assert office.counts() == (2, 1, 1)


@pytest.mark.parametrize(
    "owner", [None, "a@b.test", "a%b.test", "b!a", "a,b", "a\r\nBcc: b", "a\n", "-a", "|a"]
)
async def test_an_owner_that_is_no_account_name_gets_no_mail(office, smtp, caplog, owner):
    office.configure(email="owner", **smtp.settings)
    await office.decide(owner=owner)
    assert await office.after(5) == math.inf
    assert (smtp.mails, office.counts()) == ([], (0, 1, 0))
    assert "gave up news of 1 decision: the owner" in caplog.text


async def test_a_job_s_text_stays_in_the_body(office, smtp):
    office.configure(email="ops@example.org", sender="ledger@example.org", **smtp.settings)
    text = "größe\r\nBcc: b@example.org\r\n.\r\nQUIT"
    await office.decide(owner=text, explanation=text, detail=text)
    await office.after(5)
    [mail] = smtp.mails
    assert (mail.sender, mail.recipients) == ("ledger@example.org", ["ops@example.org"])
    assert "Bcc" not in str(mail.message.items())
    assert "größe  Bcc: b@example.org  .  QUIT" in mail.text
    assert mail.content.isascii()


async def test_a_deferred_mail_is_repeated_with_the_same_message_id(office, smtp):
    domain = "a-long-name." * 5 + "example.org"
    office.configure(email="owner", domain=domain, **smtp.settings)
    smtp.answers.append("451 try later")
    await office.decide()
    await office.after(5)
    [(key,)] = await office.database.query("SELECT key FROM outbox_messages")
    await office.restart()
    assert await office.after(5) == math.inf
    assert smtp.mails == [smtp.mails[0]] * 2
    assert f"Message-ID: <{key}@{domain}>\r\n".encode() in smtp.mails[0].content


async def test_a_mail_that_was_accepted_is_not_repeated_for_a_failed_quit(office, smtp):
    office.configure(email="ops@example.org", **smtp.settings)
    smtp.hangs_up_on_quit = True
    await office.decide()
    assert await office.after(5) == math.inf
    assert office.counts() == (1, 0, 0)


async def test_a_server_that_is_silent_or_down_is_tried_again(office, caplog):
    smtp = MailReceiver()
    office.configure(email="ops@example.org", timeout="0.2s", **smtp.settings)
    await office.decide()
    with socket.create_server(("127.0.0.1", smtp.port)):
        assert await office.after(5) == 5
    assert await office.after(5) == 10
    assert "no answer within 0.2s" in caplog.text
    assert "Connection refused" in caplog.text


@pytest.mark.filterwarnings("ignore:Session.login_data is deprecated")
async def test_starttls_and_a_password_that_is_mended_later(office, certificate, tmp_path, caplog):
    context, ca_file = certificate
    file = tmp_path / "password"
    file.write_text("wrong horse\n")
    with MailReceiver(starttls=context, login=("ledger", "right horse")) as smtp:
        keys = {"smtp_tls": "starttls", "smtp_user": "ledger", "smtp_password_file": str(file)}
        office.configure(email="ops@example.org", **keys, **smtp.settings)
        await office.decide()
        await office.after(5)
        assert "certificate is not trusted" in caplog.text
        office.configure(email="ops@example.org", ca_file=ca_file, **keys, **smtp.settings)
        await office.after(5)
        assert "SMTP 535" in caplog.text
        file.write_text("right horse\n")
        await office.after(10)
    assert len(smtp.mails) == 1
    assert "horse" not in caplog.text


async def test_starttls_never_falls_back_to_plain_text(office, smtp, caplog):
    office.configure(email="ops@example.org", smtp_tls="starttls", **smtp.settings)
    await office.decide()
    await office.after(5)
    assert "STARTTLS" in caplog.text
    assert (smtp.mails, office.counts()) == ([], (0, 0, 1))


async def test_tls_from_the_start(office, certificate):
    context, ca_file = certificate
    with MailReceiver(tls=context) as smtp:
        office.configure(email="ops@example.org", smtp_tls="tls", ca_file=ca_file, **smtp.settings)
        await office.decide()
        await office.after(5)
    assert len(smtp.mails) == 1
