import re
from pathlib import Path

import pytest
import yaml

from tests.support.paths import CHECKOUT
from tests.support.prometheus import SCRAPE_EXAMPLE, alert_rules, promtool

CASES = sorted((Path(__file__).parent / "alert_cases").glob("*.yml"))


@pytest.mark.slow
def test_promtool_accepts_the_scrape_example_and_its_rules():
    status, output = promtool("check", "config", "--lint-fatal", SCRAPE_EXAMPLE)
    assert status == 0, output
    assert f"{len(alert_rules())} rules found" in output


@pytest.mark.slow
@pytest.mark.parametrize("cases", CASES, ids=lambda path: path.stem)
def test_alerts_fire_and_stay_quiet_as_their_cases_say(cases):
    status, output = promtool("test", "rules", cases)
    assert status == 0, output


def test_each_alert_has_a_case_that_fires_and_one_that_stays_quiet():
    shown = {
        (check["alertname"], bool(check.get("exp_alerts")))
        for path in CASES
        for case in yaml.safe_load(path.read_text())["tests"]
        for check in case["alert_rule_test"]
    }
    assert shown == {(rule["alert"], fires) for rule in alert_rules() for fires in (True, False)}


@pytest.mark.parametrize("rule", alert_rules(), ids=lambda rule: rule["alert"])
def test_each_alert_explains_itself_and_points_at_its_own_runbook(rule):
    annotations = rule["annotations"]
    assert annotations["summary"]
    assert annotations["description"]
    page, anchor = annotations["runbook"].split("#")
    parts = re.split(r"^## (.+)$", (CHECKOUT / page).read_text(), flags=re.MULTILINE)
    sections = {
        title.lower().replace(" ", "-"): text for title, text in zip(parts[1::2], parts[2::2], strict=True)
    }
    assert f"`{rule['alert']}`" in sections[anchor]
    assert "```sh" in sections[anchor]
