"""Renders the chart, with no cluster."""

import json
import os
import subprocess
from pathlib import Path

import yaml

from llm_health.settings import Settings

ROOT = Path(__file__).parents[2]
CHART = ROOT / "charts/llm-health"


class Refused(Exception):
    """Its text is what Helm printed."""


def helm(*args, values=None):
    command = [ROOT / ".tools/bin/helm", *args, "--kubeconfig", os.devnull, "--values", "-"]
    done = subprocess.run(command, input=json.dumps(values or {}), capture_output=True, text=True)
    if done.returncode:
        raise Refused(done.stdout + done.stderr)
    return done.stdout


def render(release="llm-health", namespace="llm-health", **values):
    text = helm("template", release, CHART, "--namespace", namespace, "--no-hooks", values=values)
    return [obj for obj in yaml.safe_load_all(text) if obj]


def of_kind(objects, *kinds):
    return [obj for obj in objects if obj["kind"] in kinds]


def only(objects, kind):
    (obj,) = of_kind(objects, kind)
    return obj


def pod_of(objects):
    return only(objects, "Deployment")["spec"]["template"]


def container_of(objects):
    (container,) = pod_of(objects)["spec"]["containers"]
    return container


def settings_of(objects):
    (text,) = filter(None, (obj["data"].get("config.yaml") for obj in of_kind(objects, "ConfigMap")))
    return Settings.model_validate(yaml.safe_load(text))
