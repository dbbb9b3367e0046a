"""A run, for a person to read."""


def _clock(seconds):
    return f"{seconds // 60:02.0f}:{int(seconds % 60):02}"


def _short(record):
    """Without what is as by default."""
    defaults = record._field_defaults
    fields = {name: value for name, value in record._asdict().items() if value != defaults.get(name)}
    return " ".join(f"{name}={round(v, 3) if isinstance(v, float) else v}" for name, v in fields.items())


def timeline(world, alerts, only=""):
    """With `only`, it leaves out the other models."""
    story, others = world.story, set(world.models) - {only} if only else ()
    lines = [(each.at, each.model, _short(each)) for each in (*story.life, *story.troubles)]
    for fault in story.faults:
        lines += [(fault.start, fault.model, f"FAULT {_short(fault)}"), (fault.end, fault.model, "MENDED")]
    for said in world.said:
        findings = (f"{f['severity']} {f['reason']} [{f['layer']}] {f['message']}" for f in said.findings)
        lines.append((said.at, said.name, " ".join((said.kind, said.name, said.serving, *findings))))
    for alert in alerts:
        fires = f"{'PAGE' if alert.pages else 'TICKET'} {alert.alert} {alert.name} until {_clock(alert.last)}"
        lines.append((alert.first, alert.name, fires + ", with a gap" * alert.gap))
    head = [f"seed {story.seed}: auth={story.auth} pods_reachable={story.pods_reachable}"]
    head += [_short(model) for model in story.models if model.name not in others]
    lines.sort(key=lambda line: line[0])
    return "\n".join(head + [f"{_clock(at)} {text}" for at, name, text in lines if name not in others])
