"""The command line. Each command imports what it needs when it runs, so that --help is instant."""

import re
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from llm_health import __version__
from llm_health.cli.exit_status import Exit
from llm_health.errors import CouldNotLook

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class Output(StrEnum):
    TABLE = "table"
    JSON = "json"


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
Format = Annotated[Output, typer.Option("--output", "-o", help="How to print the result.")]
AllowBilled = Annotated[
    bool, typer.Option("--allow-billed", help="Send external models a request that costs money.")
]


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
    from llm_health.cli.session import Access, with_cluster
    from llm_health.report.journal import configure_logging

    configure_logging()
    with_cluster(Access(config, kubeconfig, context), operate)


@app.command()
def check(
    name: Annotated[str | None, typer.Argument(help="Only the targets of this name.")] = None,
    namespace: Namespace = None,
    all_namespaces: Annotated[bool, typer.Option("--all-namespaces", "-A", help="Look everywhere.")] = False,
    wait: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="Wait until all serve, or until waiting cannot help."),
    ] = None,
    allow_billed: AllowBilled = False,
    output: Format = Output.TABLE,
    config: Config = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Check once, with your own rights and network.

    Exits 0 if all is well; 1 on a finding, or if --wait runs out; 2 if it could not look; and 3 if nothing is
    wrong, but a target is unknown or starting.
    """
    from llm_health.cli.check import Check
    from llm_health.cli.session import Access, with_cluster

    command = Check(name, namespace, all_namespaces, allow_billed, output is Output.JSON, _seconds(wait))
    raise typer.Exit(with_cluster(Access(config, kubeconfig, context), command.run))


def _seconds(wait: str | None) -> float | None:
    from llm_health.settings import parse_duration

    try:
        return None if wait is None else parse_duration(wait)
    except ValueError as error:
        raise CouldNotLook(f"bad --wait: {error}") from None


@app.command()
def explain(
    target: Annotated[str, typer.Argument(metavar="KIND/NAME", help="Such as llmisvc/chat.")],
    namespace: Namespace = None,
    allow_billed: AllowBilled = False,
    output: Format = Output.TABLE,
    config: Config = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Follow a request layer by layer, and show where it breaks.

    KIND is llmisvc, externalmodel, externalprovider or legacymodel. Exits as check does.
    """
    from llm_health.cli.explain import Explain
    from llm_health.cli.session import Access, with_cluster

    command = Explain(target, namespace, allow_billed, output is Output.JSON)
    raise typer.Exit(with_cluster(Access(config, kubeconfig, context), command.run))


@app.command()
def logs(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="Plain or gzip; - is standard input.")
    ],
    output: Format = Output.TABLE,
    config: Config = None,
    # Taken and ignored, so that one alias can give every command the same flags.
    kubeconfig: Annotated[str | None, typer.Option(hidden=True)] = None,
    context: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Diagnose a controller from its logs, with no cluster.

    Exits 0 if nothing is stuck, 1 on a finding, and 2 if a file could not be read or is no controller's log.
    """
    from llm_health.cli.logs import diagnose_logs
    from llm_health.settings import load

    raise typer.Exit(diagnose_logs(files, load(config), output is Output.JSON))


def main() -> None:
    as_plugin = Path(sys.argv[0]).name.startswith("kubectl-")
    try:
        app(prog_name="kubectl llm-health" if as_plugin else "llm-health")
    except CouldNotLook as error:
        print(f"llm-health: {error}", file=sys.stderr)
        sys.exit(Exit.COULD_NOT_LOOK)
