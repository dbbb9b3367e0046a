"""The command line. Each command imports what it needs when it runs, so that --help is instant."""

import io
import re
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from llm_health import __version__
from llm_health.cli.exit_status import Exit
from llm_health.errors import CouldNotLook

_LONGEST_REPORT = 400 * 86400
_SAMPLES = 20

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _check_operator(service: str | None) -> str | None:
    if service and not re.fullmatch(r"[-a-z0-9]{1,63}/[-a-z0-9]{1,63}", service):
        raise CouldNotLook("write --operator as NAMESPACE/NAME")
    return service


def _check_name(namespace: str | None) -> str | None:
    if namespace and not re.fullmatch(r"[-a-z0-9]{1,63}", namespace):
        raise CouldNotLook(f"{namespace!r} cannot be the name of a namespace")
    return namespace


Config = Annotated[Path | None, typer.Option(metavar="FILE", help="The settings file.")]
Kubeconfig = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Instead of KUBECONFIG or ~/.kube/config.")
]
KubeContext = Annotated[str | None, typer.Option(metavar="NAME", help="The kubeconfig context to use.")]
Namespace = Annotated[
    str | None,
    typer.Option("--namespace", "-n", metavar="NS", callback=_check_name, help="Instead of the context's."),
]
Names = Annotated[
    list[str] | None, typer.Argument(metavar="[NAME | KIND/NAME]...", help="Only these targets.")
]
AllNamespaces = Annotated[bool, typer.Option("--all-namespaces", "-A", help="Look everywhere.")]
_OUTPUT = typer.Option("--output", "-o", help="How to print the result.")
Format = Annotated[Literal["table", "json"], _OUTPUT]
# Taken and ignored, so that one alias can give every command the same flags.
Unused = Annotated[str | None, typer.Option(hidden=True)]
AllowBilled = Annotated[
    bool, typer.Option("--allow-billed", help="Send external models a request that costs money.")
]
Captures = Annotated[
    list[str] | None,
    typer.Option(
        "--from",
        metavar="PATH",
        help="Read a capture, and no cluster: YAML or JSON, a must-gather or dump, an archive, or -.",
    ),
]
At = Annotated[
    str | None, typer.Option(metavar="TIME", help="When the capture was taken, as 2030-01-31T18:00:00Z.")
]


def _check_capture_flags(paths: list[str] | None, at: str | None, needs_cluster: dict[str, object]) -> None:
    if at is not None and not paths:
        raise CouldNotLook("--at is the time of a capture, and needs --from")
    for flag in (flag for flag, given in needs_cluster.items() if given and paths):
        raise CouldNotLook(f"{flag} needs a cluster, and cannot go with --from")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"llm-health {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Tells you when a KServe or Open Data Hub model stops serving, and which layer is at fault."""


@app.command()
def run(config: Config = None, kubeconfig: Kubeconfig = None, context: KubeContext = None) -> None:
    """Run the operator: watch, probe, and publish Events and metrics."""
    from llm_health.app.operator import operate
    from llm_health.cli.session import with_cluster
    from llm_health.report.journal import configure_logging

    configure_logging()
    with_cluster(operate, config, kubeconfig, context)


@app.command()
def check(
    names: Names = None,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    selector: Annotated[
        str, typer.Option("--selector", "-l", help="Only the targets with these labels.")
    ] = "",
    wait: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION", help="Wait until all are rolled out and serve, or until waiting cannot help."
        ),
    ] = None,
    samples: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            max=1000,
            help="With --wait: so many requests in a row must succeed. 20 by default.",
        ),
    ] = None,
    soak: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="With --wait: it must then stay healthy for so long."),
    ] = None,
    allow_billed: AllowBilled = False,
    output: Annotated[Literal["table", "json", "junit", "markdown"], _OUTPUT] = "table",
    captures: Captures = None,
    at: At = None,
    config: Config = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Check once, with your own rights and network, or check a capture.

    Exits 0 if all is well; 1 on a finding, or if --wait runs out; 2 if it could not look; and 3 if nothing is
    wrong, but a target is unknown or starting.
    """
    from llm_health.app.gate import Terms
    from llm_health.cli.captures import From
    from llm_health.cli.check import Check
    from llm_health.cli.session import with_cluster
    from llm_health.settings import load

    terms = None
    if wait is not None:
        terms = Terms(_seconds("--wait", wait), samples or _SAMPLES, _seconds("--soak", soak or "0s"))
        if terms.limit <= terms.soak or terms.soak < 0:
            raise CouldNotLook("--wait is the limit for everything, so it must be above 0s and above --soak")
    elif samples or soak:
        raise CouldNotLook("--samples and --soak need --wait")
    command = Check(names or [], selector, namespace, all_namespaces, allow_billed, output, terms)
    _check_capture_flags(captures, at, {"--wait": wait, "--allow-billed": allow_billed})
    if captures:
        raise typer.Exit(command.run_on_capture(From(captures, at), load(config)))
    raise typer.Exit(with_cluster(command.run, config, kubeconfig, context))


def _seconds(flag: str, duration: str) -> float:
    from llm_health.settings import parse_duration

    try:
        return parse_duration(duration)
    except ValueError as error:
        raise CouldNotLook(f"bad {flag}: {error}") from None


@app.command()
def explain(
    target: Annotated[str, typer.Argument(metavar="KIND/NAME", help="Such as llmisvc/chat.")],
    namespace: Namespace = None,
    allow_billed: AllowBilled = False,
    output: Format = "table",
    captures: Captures = None,
    at: At = None,
    config: Config = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Follow a request layer by layer, and show where it breaks.

    KIND is a name such as llmisvc, isvc or externalmodel. Exits as check does.
    """
    from llm_health.cli.captures import From
    from llm_health.cli.explain import Explain
    from llm_health.cli.session import with_cluster
    from llm_health.settings import load

    command = Explain(target, namespace, allow_billed, output == "json")
    _check_capture_flags(captures, at, {"--allow-billed": allow_billed})
    if captures:
        raise typer.Exit(command.run_on_capture(From(captures, at), load(config)))
    raise typer.Exit(with_cluster(command.run, config, kubeconfig, context))


@app.command()
def status(
    names: Names = None,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    operator: Annotated[
        str | None,
        typer.Option(
            metavar="NS/NAME", callback=_check_operator, help="The operator's Service, if it is not found."
        ),
    ] = None,
    output: Format = "table",
    config: Config = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Show what the operator sees now. It sends no probe, and exits as check does."""
    from llm_health.cli.session import with_cluster
    from llm_health.cli.status import Status

    command = Status(names or [], namespace, all_namespaces, operator, output == "json")
    raise typer.Exit(with_cluster(command.run, config, kubeconfig, context))


@app.command()
def report(
    prometheus: Annotated[str, typer.Option(metavar="URL", help="The Prometheus that scrapes the operator.")],
    since: Annotated[str, typer.Option(metavar="DURATION", help="How far back to look.")] = "7d",
    namespace: Annotated[
        str | None,
        typer.Option("--namespace", "-n", metavar="NS", callback=_check_name, help="Only its models."),
    ] = None,
    token_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A bearer token, instead of $PROMETHEUS_TOKEN.")
    ] = None,
    ca_file: Annotated[Path | None, typer.Option(metavar="FILE", help="The CA of its certificate.")] = None,
    by: Annotated[
        str, typer.Option(metavar="LABEL", help="Group by this one of metrics.labels, such as the team's.")
    ] = "",
    cluster: Annotated[str, typer.Option(metavar="NAME", help="Only this cluster's models.")] = "",
    cluster_label: Annotated[
        str, typer.Option(metavar="LABEL", help="The chart's clusterLabel.")
    ] = "cluster",
    operator_namespace: Annotated[
        str,
        typer.Option(
            metavar="NS", callback=_check_name, help="Where llm-health runs, for OpenShift's tenancy port."
        ),
    ] = "llm-health",
    output: Annotated[Literal["table", "json", "markdown", "csv", "html"], _OUTPUT] = "table",
    config: Unused = None,
    kubeconfig: Unused = None,
    context: Unused = None,
) -> None:
    """Give the share of each model's requests that succeeded, its error budget, and the incidents.

    Exits 0, or 2 if Prometheus could not be read or has no data.
    """
    import asyncio

    from llm_health.cli.report import Report
    from llm_health.history.scope import Scope

    if not 1 <= (seconds := _seconds("--since", since)) <= _LONGEST_REPORT:
        raise CouldNotLook("bad --since: it must be from 1s to 400d")
    if not re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_]*", cluster_label) or not re.fullmatch(
        r"[-./a-zA-Z0-9_]*", by
    ):
        raise CouldNotLook("--by and --cluster-label each take the name of a label")
    scope = Scope(seconds, namespace or "", cluster, cluster_label)
    asyncio.run(Report(prometheus, token_file, ca_file, operator_namespace, scope, by, output).run())


@app.command()
def logs(
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE...", help="A log, a folder or an archive; - is standard input."),
    ],
    output: Format = "table",
    config: Config = None,
    kubeconfig: Unused = None,
    context: Unused = None,
) -> None:
    """Diagnose controllers, pickers and model servers from logs, with no cluster.

    Exits 0 if nothing failed, 1 on a finding, and 2 if a file could not be read or is mostly no log.
    """
    from llm_health.cli.logs import diagnose_logs
    from llm_health.settings import load

    raise typer.Exit(diagnose_logs(files, load(config), output == "json"))


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    as_plugin = Path(sys.argv[0]).name.startswith("kubectl-")
    try:
        app(prog_name="kubectl llm-health" if as_plugin else "llm-health")
    except CouldNotLook as error:
        print(f"llm-health: {error}", file=sys.stderr)
        sys.exit(Exit.COULD_NOT_LOOK)
