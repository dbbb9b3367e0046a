"""Unpack Debian's Prometheus, promtool, Alertmanager and blackbox_exporter into a directory.

Nothing is installed system-wide and no service starts. apt gets package lists of its own, so this needs no
root and works on a machine that has never run `apt-get update`.
"""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

PACKAGES = ["prometheus", "prometheus-alertmanager", "prometheus-blackbox-exporter"]
# Debian's Alertmanager stops unless its templates are here, and no flag moves them.
TEMPLATES = b"/usr/share/prometheus/alertmanager"


def unpack(root: Path) -> None:
    with TemporaryDirectory() as scratch:
        if os.geteuid() == 0:
            shutil.chown(scratch, "_apt")  # For root, apt downloads as this user.
        Path(scratch, "lists/partial").mkdir(parents=True)
        apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={scratch}/lists", "-o", f"Dir::Cache={scratch}"]
        # One unrelated source that fails is no reason to stop: the download will say if it mattered.
        subprocess.run([*apt, "update"], check=False)
        # Some releases have promtool as a package of its own.
        split = not subprocess.run(
            [*apt, "download", "--print-uris", "promtool"], capture_output=True
        ).returncode
        subprocess.run(
            [*apt, "download", *PACKAGES, *(["promtool"] if split else [])], cwd=scratch, check=True
        )
        for package in Path(scratch).glob("*.deb"):
            subprocess.run(["dpkg", "-x", package, root], check=True)


def install(prefix: Path) -> None:
    root = prefix / "debian"
    root.mkdir(parents=True, exist_ok=True)
    (prefix / "bin").mkdir(exist_ok=True)
    unpack(root)
    programs = root / "usr/bin"
    # Relocate it as conda would: a relative path of the same length leaves the binary's layout alone.
    alertmanager = programs / "prometheus-alertmanager"
    alertmanager.write_bytes(
        alertmanager.read_bytes().replace(TEMPLATES, TEMPLATES[1:].replace(b"/", b"//", 1))
    )
    home = shlex.quote(str(root))
    commands = {
        "prometheus": f"exec {home}/usr/bin/prometheus --web.local-assets={home}/usr/share/prometheus/web",
        "promtool": f"exec {home}/usr/bin/promtool",
        "blackbox_exporter": f"exec {home}/usr/bin/prometheus-blackbox-exporter",
        # So give this one absolute paths.
        "alertmanager": f"cd {home} && exec usr/bin/prometheus-alertmanager",
    }
    for name, command in commands.items():
        script = prefix / "bin" / name
        script.write_text(f'#!/bin/sh\n{command} "$@"\n')
        script.chmod(0o755)


if __name__ == "__main__":
    if shutil.which("apt-get"):
        install(Path(sys.argv[1]).resolve())
    else:
        print("There is no apt-get to fetch Prometheus with, so the tests that need it will be skipped.")
