"""Where a user looks: the commands, kubectl and the metrics."""

import re
from pathlib import Path

from hack.demo.incidents import Stage
from hack.show import PATIENCE, WIDTH, command, expect, heading, say, verbatim
from tests.rig import run_cli

# name: (serving, reconcile)
TABLE = {
    "llama": ("down", "ok"),
    "granite": ("down", "ok"),
    "gpt-4o": ("unknown", "stuck"),
    "ipp-route": ("unknown", "stuck"),
    "deepseek": ("starting", "stuck"),
    "mistral": ("ok", "ok"),
    "qwen-lora": ("ok", "ok"),
    "phi": ("ok", "ok"),
    "mixtral-loading": ("starting", "progressing"),
    "gemma-stopped": ("stopped", "ok"),
    "falcon-idle": ("idle", "ok"),
}


def check(stage: Stage) -> None:
    heading("One look from a terminal, which needs no operator")
    command("llm-health check -A")
    access = ("--kubeconfig", stage.cluster.kubeconfig, "--config", stage.operator.config)
    result = run_cli("check", "-A", *access, env={"COLUMNS": str(WIDTH - 2)}, timeout=PATIENCE)
    table, *findings, total = result.stdout.split("\n\n") if result.stdout else (result.stderr, "")
    verbatim("\n".join(line.rstrip() for line in table.splitlines()))
    say()
    for finding in findings:
        say(finding.partition("\n")[0], hang=4)
    say("(Each finding's message, as in the Events above, is left out here.)", "dim")
    say("Two are unknown: a request to gpt-4o would cost money, and ipp-route is being deleted.", "dim")
    say(f"{total.strip()} Exit status {result.code}.")

    expect("the exit status of check", result.code, 1)
    rows = {cells[1]: tuple(cells[3:]) for cells in map(str.split, table.splitlines()[1:])}
    expect("the table", rows, TABLE)


def status(stage: Stage) -> None:
    heading("What the operator sees now, with no probe from this machine")
    command("llm-health status llama -n chat")
    access = ("--kubeconfig", stage.cluster.kubeconfig)
    result = run_cli("status", "llama", "-n", "chat", *access, env={"COLUMNS": str(WIDTH - 2)})
    verbatim("\n".join(line.rstrip() for line in (result.stdout + result.stderr).splitlines()))
    expect("the exit status of status", result.code, 1)


def capture(stage: Stage, directory: Path) -> None:
    heading("From a file, once the cluster is gone")
    line = "get llmisvc,deployments,pods,httproutes -n search -o yaml"
    command(f"kubectl {line} > saved.yaml")
    (saved := directory / "saved.yaml").write_text(stage.cluster.kubectl(*line.split()))
    command("llm-health check deepseek --from saved.yaml")
    flags = ("--from", saved, "--config", stage.operator.config)
    result = run_cli("check", "deepseek", *flags, env={"COLUMNS": str(WIDTH - 2)})
    verbatim("\n".join(line.rstrip() for line in (result.stdout + result.stderr).splitlines()))
    expect("the exit status of check --from", result.code, 1)


def describe(stage: Stage, *reasons: str) -> None:
    line = "describe llmisvc llama -n chat"
    command(f"kubectl {line}")
    events = stage.cluster.kubectl(*line.split()).partition("\nEvents:\n")[2].splitlines()
    say("...", "dim")
    say("Events:")
    for row in events:
        say(row, hang=4)
    expect("the Events that kubectl shows", tuple(row.split()[1] for row in events[2:]), reasons)


def metrics(stage: Stage, series: str, names: str, *values: int) -> None:
    """Print the samples that a pattern picks, which must have those values."""
    pattern = f'^llmhealth_({series}).*"({names})"'
    command(f"curl -s {stage.operator.url}/metrics | grep -E '{pattern}'")
    lines = sorted(line for line in stage.operator.metrics().text.splitlines() if re.search(pattern, line))
    for line in lines:
        say(line.replace('",', '", '), hang=4)
    expect("the metrics' values", tuple(float(line.split()[-1]) for line in lines), values)
