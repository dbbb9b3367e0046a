"""The operator only observes. This holds it to that, by what the API server's audit log saw.

A request that was refused counts too: RBAC is the second line of defence, and not ours to rely on.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tests.rig.audit import ApiRequest
from tests.rig.cluster import OPERATOR_USER, Cluster
from tests.rig.operator import Operator


def is_permitted(request: ApiRequest, settings: dict) -> bool:
    """`settings` are spelt as in the file."""
    if not request.writes:
        return request.resource != "secrets"
    match request.verb, request.group, request.resource:
        case "create" | "patch", "events.k8s.io", "events":
            return True
        case "create", "authorization.k8s.io", "selfsubjectaccessreviews":
            return True
        case "create", "", "serviceaccounts/token":
            return request.name == settings.get("probe", {}).get("serviceAccount", "llm-health-probe")
        case "create" | "update", "coordination.k8s.io", "leases":
            election = settings.get("leaderElection", {})
            # A create that is refused is logged before its body, and so its name, is read.
            return election.get("enabled", False) and request.name in ("", election.get("name", "llm-health"))
        case "create" | "update", "", "configmaps":
            return request.name in (
                "",
                f"{settings.get('leaderElection', {}).get('name', 'llm-health')}-state",
            )
    return False


@contextmanager
def audited_operator(cluster: Cluster, directory: Path, **options: Any) -> Iterator[Operator]:
    """An Operator that, once it has ended, raises AssertionError if it went beyond its permissions."""
    since = cluster.audit.mark()
    with Operator(cluster, directory, **{"forked": True} | options) as operator:
        settings = json.loads(operator.config.read_text())
        yield operator
    requests = cluster.audit.product_requests(OPERATOR_USER, since)
    beyond = {f"{each.verb} {each.uri}" for each in requests if not is_permitted(each, settings)}
    assert not beyond, "the operator went beyond its permissions:\n" + "\n".join(sorted(beyond))
