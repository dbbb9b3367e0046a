"""The chart as a whole, and the manifest rendered from it."""

import re
import shutil
import subprocess

import yaml

from llm_health import __version__
from tests.chart.helm import CHART, ROOT, container_of, helm, render


def test_lint():
    helm("lint", "--strict", CHART)


def versions(root):
    chart = yaml.safe_load((root / "charts/llm-health/Chart.yaml").read_text())
    manifests = "".join(path.read_text() for path in root.glob("deploy/**/*.yaml"))
    printed = subprocess.check_output([root / "hack/version.sh"], text=True).strip()
    return {printed, chart["version"], chart["appVersion"], *re.findall(r"image: .*:([\w.]+)", manifests)}


def test_everything_has_the_operators_version():
    assert versions(ROOT) == {__version__}, f"run hack/version.sh {__version__}"
    assert container_of(render())["image"] == f"llm-health:{__version__}"
    assert re.findall(r"(?m)^## (.*)", (ROOT / "CHANGELOG.md").read_text())[0] == __version__


def test_one_command_changes_the_version(tmp_path):
    for folder in ("charts", "deploy", "hack", "operator"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / ".tools").symlink_to(ROOT / ".tools")
    subprocess.run([tmp_path / "hack/version.sh", "10.20.30"], check=True)
    assert versions(tmp_path) == {"10.20.30"}


def test_the_plain_manifest_is_the_rendered_chart(tmp_path):
    fresh = tmp_path / "llm-health.yaml"
    subprocess.run([ROOT / "hack/render-deploy.sh", fresh], check=True)
    assert (ROOT / "deploy/llm-health.yaml").read_text() == fresh.read_text(), "run hack/render-deploy.sh"
