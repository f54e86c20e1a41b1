"""Real HTTP and SMTP servers on loopback that keep what they are sent.

Each has its port from the moment it is made, and listens on it while it is entered as a context.
"""

import email
import email.policy
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.support.ports import free_port

SECRET = "s3cr3t-token"
HANG = "hang"
GARBAGE = "garbage"


@dataclass
class Request:
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def key(self):
        return self.headers["Idempotency-Key"]


class WebhookReceiver:
    """`answers` are used up in order, then it answers 200. Each is a status, (status, headers) or a fault."""

    def __init__(self, tls=None):
        self.port = free_port()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}/hooks/{SECRET}"
        self.requests, self.answers = [], []
        self._tls = tls

    def __enter__(self):
        receiver, closing = self, threading.Event()

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                answer = receiver.answers.pop(0) if receiver.answers else 200
                receiver.requests.append(Request(self.path, dict(self.headers), body))
                if answer == HANG:
                    closing.wait()
                elif answer == GARBAGE:
                    self.wfile.write(f"no such thing as {self.path}\r\n\r\n".encode())
                else:
                    status, headers = answer if isinstance(answer, tuple) else (answer, {})
                    self.send_response(status)
                    for name, value in {"Content-Length": "0", **headers}.items():
                        self.send_header(name, value)
                    self.end_headers()

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._closing, self._server = closing, ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        if self._tls:
            self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()


@dataclass
class Mail:
    sender: str
    recipients: list
    content: bytes

    @property
    def message(self):
        return email.message_from_bytes(self.content, policy=email.policy.default)

    @property
    def text(self):
        return self.message.get_content()


class MailReceiver:
    """`mails` has every try. `answers` to DATA are used up in order; `refused` has answers by address."""

    def __init__(self, starttls=None, tls=None, login=None):
        self.port = free_port()
        self.settings = {"smtp_host": "127.0.0.1", "smtp_port": self.port}
        self.mails, self.answers, self.refused = [], [], {}
        self.hangs_up_on_quit = False
        self._login = login
        self._options = {"ssl_context": tls, "tls_context": starttls, "require_starttls": bool(starttls)}
        if login:
            self._options |= {"authenticator": self._authenticate, "auth_required": True}

    def __enter__(self):
        self._controller = Controller(
            self, "127.0.0.1", self.port, server_hostname="mail.test", ready_timeout=60, **self._options
        )
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()

    def _authenticate(self, server, session, envelope, mechanism, given):
        return AuthResult(
            success=(given.login.decode(), given.password.decode()) == self._login, handled=False
        )

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.refused:
            return self.refused[address]
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.mails.append(Mail(envelope.mail_from, envelope.rcpt_tos, envelope.content))
        return self.answers.pop(0) if self.answers else "250 OK"

    async def handle_QUIT(self, server, session, envelope):
        if self.hangs_up_on_quit:
            server.transport.abort()
        return "221 Bye"
