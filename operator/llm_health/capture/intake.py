"""Puts the objects of one file after another into a capture, and works out what was collected."""

import re
from collections.abc import Collection
from typing import Any

import orjson

from llm_health.capture.clusters import OneCluster
from llm_health.capture.documents import ListEnd, Unparsed, is_json, objects_in
from llm_health.capture.store import Capture, Type, type_of
from llm_health.capture.times import latest_time
from llm_health.errors import CouldNotLook
from llm_health.kinds import KINDS, KNOWN_CRDS
from llm_health.kinds.fields import Body, dig, maps, text
from llm_health.kinds.pods import NODE_IS_COMING
from llm_health.model import resources
from llm_health.model.resources import CORE_EVENTS, CRDS, DEPLOYMENTS, EVENTS, LEASES, PODS, Resource
from llm_health.settings import Controller
from llm_health.text import count

MAX_OBJECTS = 300_000

# Most of a must-gather's YAML is of these kinds, and nearly all of that is other people's.
_PLENTIFUL = (PODS, DEPLOYMENTS, CORE_EVENTS, EVENTS)
_SHORT_LIVED = {PODS, CORE_EVENTS, EVENTS, resources.ENDPOINT_SLICES}
_CLUSTER_WIDE = (CRDS, resources.NAMESPACES, resources.NODES, *resources.WEBHOOK_CONFIGURATIONS)
_RARE = (*KNOWN_CRDS.values(), *_CLUSTER_WIDE, LEASES, resources.SERVICES, resources.ENDPOINT_SLICES)
_READ: dict[Type, Resource] = {(each.group, each.kind): each for each in (*_PLENTIFUL, *_RARE)}
_ALWAYS_PARSED = {resource.kind.encode() for resource in _RARE}
_SMALL = 4096
_TOP_KIND = re.compile(rb"\n(?:  |- )?kind: (\w+)")
_INDENTED_LIST = re.compile(rb"\nitems:\s*\n ")
_NAME = re.compile(r"[a-zA-Z0-9][-\w.:]{0,252}", re.ASCII)
_NAMESPACE_FOLDER = re.compile(r"(?:^|/)namespaces/([-a-z0-9]+)/")
_EVENT_FIELDS = {
    "regarding": "involvedObject",
    "note": "message",
    "reportingController": "reportingComponent",
    "deprecatedCount": "count",
    "deprecatedFirstTimestamp": "firstTimestamp",
    "deprecatedLastTimestamp": "lastTimestamp",
}


class Intake:
    def __init__(self, capture: Capture, controllers: Collection[Controller]) -> None:
        self._capture = capture
        names = (name for each in controllers for name in (each.name, each.label.partition("=")[2]) if name)
        kinds = (spelling for each in KINDS for spelling in (each.kind, each.kind.lower()))
        self._words = {word.encode() for word in (*names, *kinds, *NODE_IS_COMING, "responseKind")}
        self._listed_crds, self._one_cluster = False, OneCluster()
        # The kinds and namespaces in the list that is being read, and in those that were cut short.
        self._seen: set[tuple[Type, str]] = set()
        self._cut: set[tuple[Type, str]] = set()
        self.objects = 0
        self.latest = 0.0

    def add_file(self, name: str, content: bytes) -> int:
        """Gives how many objects it holds, at least. Raises Unparsed once it has taken what it can."""
        if not self._is_of_use(content):
            self._end_list(name, ListEnd("", ""))
            return 1
        try:
            return self._add_objects(name, content)
        finally:
            self._cut |= self._seen
            self._seen = set()

    def _add_objects(self, name: str, content: bytes) -> int:
        leases, latest, found, odd = [], 0.0, 0, 0
        for item in objects_in(content):
            if isinstance(item, ListEnd):
                self._end_list(name, item)
                found += 1
                continue
            latest = self._one_cluster.taken[name] = max(latest, latest_time(item))
            self.latest, found = max(self.latest, latest), found + bool(text(item, "kind"))
            if "versions" in item and text(item, "kind") in ("", "APIGroupDiscovery"):
                self._note_discovery(item)
            elif type_of(item) in _READ and not self._add(item, name):
                odd += 1
            elif type_of(item) == (LEASES.group, LEASES.kind):
                leases.append((text(item, "metadata", "namespace"), text(item, "metadata", "name")))
        self._note_collected()
        self._capture.file_times |= dict.fromkeys(leases, latest)
        if odd:
            raise Unparsed(f"has {count(odd, 'object')} without a valid name and namespace, left out")
        return found

    def finish(self) -> None:
        """A list of CRDs is all of them, unless an object's own CRD is not in it."""
        capture = self._capture
        self._one_cluster.require()
        for type_, namespace in self._cut:
            # Some of a Service's slices would pass for all of its endpoints.
            if namespace not in capture.collected[type_] and _READ[type_] != resources.ENDPOINT_SLICES:
                capture.collected[type_].add(namespace)
                capture.partial.add((type_, namespace))
        used = (crd for crd in KNOWN_CRDS.values() if capture.collected[crd.group, crd.kind])
        is_whole = all(capture.find((CRDS.group, CRDS.kind), "", crd.name) for crd in used)
        if self._listed_crds and is_whole and capture.served is None:
            capture.served = {}

    def _is_of_use(self, content: bytes) -> bool:
        """YAML is slow to parse, and quick to search."""
        if len(content) < _SMALL or is_json(content) or _INDENTED_LIST.search(content):
            return True
        kinds = {kind for kind in _TOP_KIND.findall(content) if not kind.endswith(b"List")}
        if not kinds or kinds & _ALWAYS_PARSED:
            return True
        plentiful = any(resource.kind.encode() in kinds for resource in _PLENTIFUL)
        return (plentiful or b"responseKind" in content) and any(word in content for word in self._words)

    def _add(self, body: dict[str, Any], file: str) -> bool:
        """False if it is malformed."""
        name, namespace = text(body, "metadata", "name"), text(body, "metadata", "namespace")
        in_none = _READ[type_of(body)] in _CLUSTER_WIDE
        if not (_NAME.fullmatch(name) and (not namespace if in_none else _NAME.fullmatch(namespace))):
            return False
        if type_of(body) == (EVENTS.group, EVENTS.kind):
            body = {_EVENT_FIELDS.get(key, key): value for key, value in body.items()} | {"apiVersion": "v1"}
        type_, capture = type_of(body), self._capture
        self._seen.add((type_, namespace))
        if _READ[type_] not in _SHORT_LIVED:
            self._one_cluster.add(body, file)
        known = capture.find(type_, namespace, name)
        if _is_noise(body) or (known and _version(known) > _version(body)):
            return True
        self.objects += not known
        if self.objects > MAX_OBJECTS:
            raise CouldNotLook(f"the capture holds over {MAX_OBJECTS:,} objects. Give it in parts")
        try:
            capture.put(_trimmed(body))
        except orjson.JSONEncodeError:
            return False
        return True

    def _note_collected(self) -> None:
        for type_, namespace in self._seen:
            self._capture.collected[type_].add(namespace)
        self._seen = set()

    def _end_list(self, name: str, end: ListEnd) -> None:
        collected, seen = self._capture.collected, self._seen
        self._note_collected()
        self._listed_crds |= ((CRDS.group, CRDS.kind), "") in seen
        # Only `kubectl get -A` gives one list with several namespaces.
        if len(homes := {namespace for _, namespace in seen if namespace}) > 1:
            for type_ in {type_ for type_, namespace in seen if namespace}:
                collected[type_] |= homes
        # An empty list shows by its path where it is from. So does a dump's, whose folders are namespaces.
        within = _NAMESPACE_FOLDER.findall(name) or name.split("/")[-2:-1] * bool(end.kind)
        if not seen and within and _NAME.fullmatch(within[-1]) and (listed := _listed_type(name, end)):
            collected[listed].add(within[-1])

    def _note_discovery(self, group: Body) -> None:
        """The core group has a file of its own, which says nothing of CRDs."""
        if not (name := text(group, "metadata", "name")):
            return
        served = self._capture.served = self._capture.served or {}
        for version in maps(group, "versions"):
            for resource in maps(version, "resources"):
                served.setdefault(f"{text(resource, 'resource')}.{name}", []).append(text(version, "version"))


def _listed_type(name: str, end: ListEnd) -> Type | None:
    if (own := (end.api_version.rpartition("/")[0], end.kind)) in _READ:
        return own
    for type_, each in _READ.items():
        if name.removesuffix(".yaml").endswith((f"/{each.group or 'core'}/{each.plural}", f"/{each.name}")):
            return type_
    return None


def _version(body: Body) -> tuple[int, str]:
    version = text(body, "metadata", "resourceVersion")
    return len(version), version


def _is_noise(body: Body) -> bool:
    if text(body, "kind") != CORE_EVENTS.kind:
        return False
    about = text(body, "involvedObject", "kind")
    return all(each.kind != about for each in KINDS) and text(body, "reason") not in NODE_IS_COMING


def _trimmed(body: dict[str, Any]) -> dict[str, Any]:
    """Without its bulk, and with metadata of the types that an API server would have insisted on."""
    metadata = dict(body["metadata"])
    for key in ("labels", "annotations"):
        pairs = metadata[key].items() if isinstance(metadata.get(key), dict) else ()
        metadata[key] = {k: v for k, v in pairs if isinstance(v, str) and not k.startswith("kubectl.")}
    metadata["managedFields"] = [each | {"fieldsV1": None} for each in maps(metadata, "managedFields")]
    metadata["finalizers"] = metadata["finalizers"] if isinstance(metadata.get("finalizers"), list) else []
    if text(body, "kind") == PODS.kind:
        body = body | {"spec": {key: dig(body, "spec", key) for key in ("nodeName", "schedulingGates")}}
    return body | {"metadata": metadata}
