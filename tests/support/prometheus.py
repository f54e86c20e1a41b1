"""Debian's Prometheus, promtool and Alertmanager, on loopback."""

import contextlib
import http.client
import json
import subprocess
from urllib.parse import urlencode

import yaml

from tests.support.ledger import DIE_WITH_PYTEST
from tests.support.paths import CHECKOUT
from tests.support.ports import free_port
from tests.support.provisioning import require_program
from tests.support.waiting import wait_until

GRAFANA = CHECKOUT / "grafana"
ALERTS = GRAFANA / "alerts.yml"
SCRAPE_EXAMPLE = GRAFANA / "prometheus.yml"

PACKAGES = {
    "prometheus": "prometheus",
    "promtool": "prometheus",
    "prometheus-alertmanager": "prometheus-alertmanager",
}


def program(name):
    # Or the service would listen on every interface after each boot.
    return require_program(name, [PACKAGES[name]], after=f"update-rc.d {PACKAGES[name]} disable")


def promtool(*args, stdin=""):
    """Return the exit status and all that was printed."""
    finished = subprocess.run(
        [program("promtool"), *map(str, args)], input=stdin, capture_output=True, text=True, timeout=120
    )
    return finished.returncode, (finished.stdout + finished.stderr).strip()


def alert_rules():
    return [rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]


class _Server:
    """Runs while it is entered as a context."""

    def __init__(self, directory, name, config, *options):
        self.address = f"127.0.0.1:{free_port()}"
        config_path, self._output_path = directory / f"{name}.yml", directory / f"{name}.out"
        config_path.write_text(yaml.safe_dump(config))
        self._argv = [program(name), f"--config.file={config_path}", f"--web.listen-address={self.address}"]
        self._argv += options

    def __enter__(self):
        with self._output_path.open("w") as output:
            self._process = subprocess.Popen(
                [*DIE_WITH_PYTEST, *self._argv], stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        try:
            wait_until(self._is_ready, lambda: f"{self._argv[0]}:\n{self._output_path.read_text()}")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def _is_ready(self):
        assert self._process.poll() is None, self._output_path.read_text()
        with contextlib.suppress(OSError, http.client.HTTPException):
            return self._get("/-/ready")[0] == 200

    def _get(self, path):
        with contextlib.closing(http.client.HTTPConnection(self.address, timeout=30)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()


class Alertmanager(_Server):
    """Sends each alert to the webhook at once, in a message of its own."""

    def __init__(self, directory, webhook_url):
        config = {
            "route": {"receiver": "hook", "group_by": ["..."], "group_wait": "0s"},
            "receivers": [{"name": "hook", "webhook_configs": [{"url": webhook_url}]}],
        }
        storage = f"--storage.path={directory / 'silences'}"
        super().__init__(directory, "prometheus-alertmanager", config, storage, "--cluster.listen-address=")


class Prometheus(_Server):
    """The shipped example and rules, with other addresses, and a second for each interval and `for`."""

    def __init__(self, directory, targets, alertmanager):
        rules = yaml.safe_load(ALERTS.read_text())
        for group in rules["groups"]:
            for rule in group["rules"]:
                if "for" in rule:
                    rule["for"] = "1s"
        config = yaml.safe_load(SCRAPE_EXAMPLE.read_text())
        (directory / config["rule_files"][0]).write_text(yaml.safe_dump(rules))
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["alerting"]["alertmanagers"][0]["static_configs"] = [{"targets": [alertmanager.address]}]
        config["scrape_configs"][0]["static_configs"] = [{"targets": targets}]
        super().__init__(directory, "prometheus", config, f"--storage.tsdb.path={directory / 'samples'}")

    def api(self, path, **parameters):
        status, text = self._get(f"/api/v1/{path}?{urlencode(parameters)}")
        assert status == 200, f"{parameters}: {text}"
        return json.loads(text)["data"]

    def query(self, expression):
        """Return (labels, value) for each series."""
        result = self.api("query", query=expression)["result"]
        return [(series["metric"], float(series["value"][1])) for series in result]
