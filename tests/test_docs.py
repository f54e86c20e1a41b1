"""The manual's links lead somewhere, and its lists of pages, keys, events, filters and files are true."""

import re
import tomllib
import typing

import msgspec
import pytest

from condor_ledger.config import Config, convert
from condor_ledger.events import model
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


def settings(kind=Config, heading="Keys"):
    """Yield each key's field, with the heading that its table has in the manual."""
    for field in msgspec.structs.fields(kind):
        types = (field.type, *typing.get_args(field.type))
        table = next((each for each in types if hasattr(each, "__struct_fields__")), None)
        if table is None:
            yield heading, field
        else:
            form = {tuple: "`[[{}]]`", dict: "`[{}.NAME]`"}.get(typing.get_origin(field.type), "`[{}]`")
            yield from settings(table, form.format(field.encode_name))


def documented_defaults():
    sections = re.split(r"^#+ (.+)$", prose(CHECKOUT / "docs" / "configuration.md"), flags=re.MULTILINE)
    return {
        (heading, key): default.strip()
        for heading, text in zip(sections[1::2], sections[2::2], strict=True)
        for keys, default in re.findall(r"^\| (`.*?) \|(.*?)\| \S.* \|$", text, re.MULTILINE)
        for key in re.findall(r"`(\w+)`", keys)
    }


def test_one_page_defines_each_configuration_key_and_no_other():
    assert set(documented_defaults()) == {(heading, field.encode_name) for heading, field in settings()}


def test_that_page_gives_the_code_s_defaults():
    documented = documented_defaults()
    for heading, field in settings():
        default = documented[heading, field.encode_name]
        assert (default == "Required") == field.required, (heading, field.name)
        if not field.required and field.default not in (None, ()):
            value = tomllib.loads(f"value = {default.strip('`')}")["value"]
            assert convert(value, field.type) == field.default, (heading, field.name)


def test_the_glossary_lists_each_event_that_the_parser_knows():
    listed = re.findall(r"\| (\d{3}) (?=\|)", (CHECKOUT / "docs" / "glossary.md").read_text())
    numbers = {getattr(each, "number", None) for each in vars(model).values() if isinstance(each, type)}
    assert sorted(map(int, listed)) == sorted(each for each in numbers if isinstance(each, int) and each >= 0)


def test_the_architecture_names_only_files_that_exist():
    paths = re.findall(r"`([\w/]+(?:/|\.py|\.html))`", ARCHITECTURE.read_text())
    assert "enforce/enforcer.py" in paths
    assert [path for path in paths if not ((SOURCE / path).exists() or (CHECKOUT / path).exists())] == []


def test_the_architecture_lists_each_package_in_the_order_of_the_layers():
    contracts = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    layers = [name for layer in contracts[0]["layers"] for name in layer.split(" | ")]
    packages = sorted((path.parent.name for path in SOURCE.glob("*/__init__.py")), key=layers.index)
    assert re.findall(r"^\| `(\w+)` \|", ARCHITECTURE.read_text(), re.MULTILINE) == packages
