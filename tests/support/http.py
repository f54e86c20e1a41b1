"""Requests to a daemon of the test's own, on loopback."""

import http.client
import json
from contextlib import closing
from typing import NamedTuple
from urllib.parse import urlsplit


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)


def ask(daemon, path, method="GET", **headers):
    with closing(http.client.HTTPConnection(urlsplit(daemon.url).netloc, timeout=30)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return Answer(response.status, response.headers, response.read().decode())
