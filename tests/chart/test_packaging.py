"""The chart as a whole, and the manifest rendered from it."""

import subprocess

import yaml

from llm_health import __version__
from tests.chart.helm import CHART, ROOT, container_of, helm, render


def test_lint():
    helm("lint", "--strict", CHART)


def test_the_chart_and_its_image_have_the_operators_version():
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["version"] == __version__
    assert container_of(render())["image"] == f"llm-health:{__version__}"


def test_the_plain_manifest_is_the_rendered_chart(tmp_path):
    fresh = tmp_path / "llm-health.yaml"
    subprocess.run([ROOT / "hack/render-deploy.sh", fresh], check=True)
    assert (ROOT / "deploy/llm-health.yaml").read_text() == fresh.read_text(), "run hack/render-deploy.sh"
