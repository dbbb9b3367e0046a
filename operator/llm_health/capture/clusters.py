"""Tells the dumps of two clusters from two dumps of one."""

from typing import NamedTuple

from llm_health.errors import CouldNotLook
from llm_health.files import label
from llm_health.kinds.fields import Body, moment, text


class _Life(NamedTuple):
    created: float
    uid: str
    file: str


class OneCluster:
    """In one cluster, an object is only made anew after its namesake is gone."""

    def __init__(self) -> None:
        self._lives: dict[tuple[str, ...], _Life] = {}
        self._namesakes: list[tuple[str, _Life, _Life]] = []
        # The latest time in each file, at which all of its objects were still there.
        self.taken: dict[str, float] = {}

    def add(self, body: Body, file: str) -> None:
        kind, metadata = text(body, "kind"), body["metadata"]
        life = _Life(moment(metadata, "creationTimestamp") or 0, text(metadata, "uid"), file)
        if life.created and life.uid:
            name = "/".join(filter(None, (text(metadata, "namespace"), text(metadata, "name"))))
            known = self._lives.setdefault((text(body, "apiVersion").rpartition("/")[0], kind, name), life)
            if known.uid != life.uid:
                self._namesakes.append((f"{kind} {name}", min(known, life), max(known, life)))

    def require(self) -> None:
        for what, older, newer in self._namesakes:
            if newer.created <= self.taken.get(older.file, 0):
                files = " and ".join(dict.fromkeys(map(label, sorted((older.file, newer.file)))))
                raise CouldNotLook(
                    f"the objects in {files} are from two clusters: there are two of {what} at one time,"
                    " with different UIDs. Give one cluster at a time"
                )
