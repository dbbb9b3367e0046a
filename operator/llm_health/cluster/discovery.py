"""Which CRDs are installed, and in which version to read each."""

from collections.abc import Iterable, Mapping

from llm_health.cluster.api import Api, ApiError
from llm_health.kinds import KNOWN_CRDS
from llm_health.kinds.fields import items, moment, text
from llm_health.model.objects import Presence
from llm_health.model.resources import CRDS, Resource


async def discover(
    api: Api, resources: Iterable[Resource], known: Mapping[str, Presence], now: float
) -> dict[str, Presence]:
    """Reads a CRD itself only when discovery says something new about it."""
    groups = {
        group["name"]: [version["version"] for version in group["versions"]]
        for group in (await api.request("GET", "/apis"))["groups"]
    }
    served: dict[str, set[str]] = {}

    async def serves(resource: Resource, version: str) -> bool:
        path = f"/apis/{resource.group}/{version}"
        if path not in served:
            listed = items(await api.get(path), "resources")
            served[path] = {text(item, key) for item in listed for key in ("name", "kind")}
        # The plural of a kind that only an error names is a guess.
        return not served[path].isdisjoint((resource.plural, resource.kind or resource.plural))

    found = {}
    for resource in resources:
        offered, old = groups.get(resource.group, []), known.get(resource.name)
        version = None
        try:
            for candidate in resource.versions or offered:
                if not version and candidate in offered and await serves(resource, candidate):
                    version = candidate
            new = old if old and old.version == version else await _confirm(api, resource, version, old, now)
        except ApiError:
            # An error may name any group, and one that another server provides is often down.
            if resource.name in KNOWN_CRDS:
                raise
            new = old
        if new:
            found[resource.name] = new
    return found


async def _confirm(
    api: Api, resource: Resource, version: str | None, old: Presence | None, now: float
) -> Presence | None:
    try:
        crd = await api.get(CRDS.path(name=resource.name), metadata_only=bool(version))
    except ApiError as error:
        if error.status != 403:
            raise
        # With no CRD to confirm it, an absence counts only from an API server that has finished starting.
        if old and old.version and not version:
            await api.read("/readyz")
        crd = None
    if version:
        created = moment(crd, "metadata", "creationTimestamp") or (now if old else 0)
        return Presence(version, text(crd, "metadata", "uid"), since=created)
    served = [text(item, "name") for item in items(crd, "spec", "versions") if item.get("served")]
    usable = set(served) & set(resource.versions or served)
    # Discovery lags a new CRD by seconds, and an API server that is starting lists none for a moment.
    if usable and not text(crd, "metadata", "deletionTimestamp"):
        return old
    return Presence(
        None, text(crd, "metadata", "uid"), () if usable else tuple(served), now, vanished=bool(old)
    )
