"""What a scene's operator has said of a target, from its log, which misses no passing state."""

from tests.rig import wait_for


def _lines(scene, name, subject):
    wanted = (subject | {"name": name}).items()
    return [line for line in scene.operator.logs(message="verdict") if wanted <= line["subject"].items()]


def _gist(line):
    return (line.get("serving"), *(word for f in line["findings"] for word in (f["reason"], f["layer"])))


def history(scene, name, **subject):
    """Each verdict so far, as (serving, reason, layer), or (serving,) if it had no finding."""
    return [_gist(line) for line in _lines(scene, name, subject)]


def reaches(scene, name, *gist, **subject):
    """Waits until this is the latest verdict, and returns its message."""

    def latest():
        lines = _lines(scene, name, subject)
        assert lines and _gist(lines[-1]) == gist, lines[-3:]
        return lines[-1]

    return " ".join(finding["message"] for finding in wait_for(latest, 60)["findings"])


def probed(scene, name, rounds, **labels):
    """Waits for so many rounds in all."""
    wait_for(lambda: scene.operator.metrics().probes(name, **labels) >= rounds, 90)
