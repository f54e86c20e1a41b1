"""The manual's links lead somewhere, and its lists of pages, filters and files are true."""

import re
import tomllib

import pytest

from condor_ledger.reports.filters import FILTERS
from tests.support.paths import CHECKOUT

README = CHECKOUT / "README.md"
PAGES = sorted((CHECKOUT / "docs").glob("*.md"))
ARCHITECTURE = CHECKOUT / "docs" / "architecture.md"
SOURCE = CHECKOUT / "daemon" / "condor_ledger"


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    titles = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", [README, CHECKOUT / "CHANGELOG.md", *PAGES], ids=lambda page: page.name)
def test_each_link_leads_to_a_file_and_a_heading(page):
    links = re.findall(r"\]\((?!\w+:)([^)]+)\)", prose(page))
    assert [link for link in links if not leads_somewhere(page, link)] == []


def test_the_readme_s_table_lists_each_page():
    listed = re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", README.read_text(), re.MULTILINE)
    assert {page.name for page in PAGES} - set(listed) == set()


def test_the_manual_s_table_of_filters_is_the_code_s():
    section = (CHECKOUT / "docs" / "queries.md").read_text().partition("## Filters")[2].partition("\n## ")[0]
    documented = set(re.findall(r"^\| `(.+?)` \| `(\w+)` \|", section, re.MULTILINE))
    assert documented == {
        ("JOB" if each.name == "job" else f"{each.flag} {each.metavar or each.name.upper()}", each.name)
        for each in FILTERS.values()
    }


def test_the_architecture_names_only_files_that_exist():
    paths = re.findall(r"`([\w/]+(?:/|\.py|\.html))`", ARCHITECTURE.read_text())
    assert "enforce/enforcer.py" in paths
    assert [path for path in paths if not ((SOURCE / path).exists() or (CHECKOUT / path).exists())] == []


def test_the_architecture_lists_each_package_in_the_order_of_the_layers():
    contracts = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    layers = [name for layer in contracts[0]["layers"] for name in layer.split(" | ")]
    packages = sorted((path.parent.name for path in SOURCE.glob("*/__init__.py")), key=layers.index)
    assert re.findall(r"^\| `(\w+)` \|", ARCHITECTURE.read_text(), re.MULTILINE) == packages
