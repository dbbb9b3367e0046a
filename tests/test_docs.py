"""The docs name what the code has, no more and no less, and their links lead somewhere."""

import re

import pytest
import yaml

from llm_health.kinds.annotations import read_options
from llm_health.model.findings import Layer, Reason
from llm_health.model.target import Options
from llm_health.report.metrics import HELP
from llm_health.settings import Section, Settings
from tests.rig.tools import REPO

PAGES = [REPO / "README.md", *sorted((REPO / "docs").glob("*.md"))]


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def section(name, heading):
    return prose(REPO / "docs" / name).partition(f"# {heading}\n")[2].partition("\n#")[0]


def rows(text):
    """The first two cells of each table row that starts with a name."""
    return dict(re.findall(r"(?m)^\| `([^`]+)`[^|]*\| ([^|]*) \|", text))


def test_the_runbook_has_an_entry_for_every_reason_and_alert():
    entries = dict(re.findall(r"(?ms)^### (\w+)\n(.*?)(?=^#|\Z)", prose(REPO / "docs/runbook.md")))
    alerts = re.findall(r"alert: (\w+)", (REPO / "deploy/prometheus/rules.yaml").read_text())

    assert entries.keys() == {*Reason, *alerts}
    assert [reason for reason in Reason if not re.search(r"(?s)Confirm:.*Fix:", entries[reason])] == []
    assert [layer for layer in Layer if f"`{layer}`" not in section("runbook.md", "Layers")] == []


def test_the_metrics_are_those_of_the_code():
    documented = {name.partition("{")[0] for name in rows(section("metrics.md", "Metrics"))}
    assert documented == {f"llmhealth_{name}" for name in HELP}


def keys(model, prefix=""):
    for field in model.model_fields.values():
        if isinstance(field.default, Section):
            yield from keys(type(field.default), f"{prefix}{field.alias}.")
        else:
            yield prefix + field.alias


def test_the_settings_and_their_defaults_are_those_of_the_code():
    documented, written_out = rows(section("settings.md", "Keys")), {}
    for key, default in documented.items():
        *path, last = key.split(".")
        place = written_out
        for name in path:
            place = place.setdefault(name, {})
        place[last] = yaml.safe_load(default.strip("`"))

    assert documented.keys() == set(keys(Settings))
    assert Settings(**written_out).model_dump() == Settings().model_dump()


def test_the_annotations_are_those_of_the_code_and_their_examples_are_valid():
    examples = {
        name: cell.split("`")[1].strip('"')
        for name, cell in rows(section("settings.md", "Annotations")).items()
    }
    options = read_options({"metadata": {"annotations": examples}})
    unchanged = [
        name for name, default in Options._field_defaults.items() if getattr(options, name) == default
    ]
    assert unchanged == ["complaints"]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [*PAGES, REPO / "CHANGELOG.md", REPO / "CONTRIBUTING.md"], ids=lambda page: page.name
)
def test_every_link_is_alive(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in prose(PAGES[0])] == []
