"""A curl command that repeats a probe."""

import shlex
from urllib.parse import urlsplit

from llm_health.model.dialects import GETS
from llm_health.model.findings import Reason
from llm_health.model.probing import Attempt
from llm_health.probes.guard import Blocked, destination
from llm_health.settings import Probe


def curl(attempt: Attempt, settings: Probe, timeout: float) -> str:
    """Empty for a probe that was never sent. A token is left to the shell's $TOKEN."""
    endpoint, url = attempt.endpoint, urlsplit(attempt.url)
    if not endpoint or not url.hostname:
        return ""
    port = url.port or (443 if url.scheme == "https" else 80)
    try:
        to = destination(url.hostname, port, url.hostname if endpoint.service else endpoint.dial, settings)
    except Blocked:
        return ""
    words = ["curl", "-isSNg", "--max-time", f"{timeout:g}", attempt.url]
    if (to.host, to.port) != (url.hostname, port):
        words += ["--connect-to", f"::{f'[{to.host}]' if ':' in to.host else to.host}:{to.port}"]
    if url.scheme == "https" and endpoint.direct:
        words.append("--insecure")
    elif url.scheme == "https" and settings.ca_file:
        words += ["--cacert", str(settings.ca_file)]
    for name, value in attempt.headers:
        words += ["-H", f"{name}: {value}"]
    if attempt.body:
        words += ["-X", "GET"] * (attempt.task in GETS)
        words += ["-H", "Content-Type: application/json", "-d", attempt.body.decode()]
    command = shlex.join(words)
    wants_token = attempt.with_token or attempt.reason is Reason.PROBE_UNAUTHORIZED
    return command + ' -H "Authorization: Bearer $TOKEN"' * wants_token if command.isprintable() else ""
