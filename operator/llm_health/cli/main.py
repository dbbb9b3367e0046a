"""The command line. Each command imports what it needs when it runs, so that --help is instant."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from llm_health import __version__
from llm_health.cli.exit_status import CouldNotLook, Exit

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


Config = Annotated[Path | None, typer.Option(metavar="FILE", help="The settings file.")]
Kubeconfig = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Instead of KUBECONFIG or ~/.kube/config.")
]
KubeContext = Annotated[str | None, typer.Option(metavar="NAME", help="The kubeconfig context to use.")]
Namespace = Annotated[
    str | None, typer.Option("--namespace", "-n", metavar="NS", help="Instead of the context's.")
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
    allow_billed: AllowBilled = False,
    output: Format = Output.TABLE,
    config: Config = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Take one look, with your own rights and network.

    Exits 0 if all is well, 1 on a finding, 2 if it could not look, and 3 if a target is unknown or starting.
    """
    from llm_health.cli.check import Check
    from llm_health.cli.session import Access, with_cluster

    command = Check(name, namespace, all_namespaces, allow_billed, output is Output.JSON)
    raise typer.Exit(with_cluster(Access(config, kubeconfig, context), command.run))


def main() -> None:
    as_plugin = Path(sys.argv[0]).name.startswith("kubectl-")
    try:
        app(prog_name="kubectl llm-health" if as_plugin else "llm-health")
    except CouldNotLook as error:
        print(f"llm-health: {error}", file=sys.stderr)
        sys.exit(Exit.COULD_NOT_LOOK)
