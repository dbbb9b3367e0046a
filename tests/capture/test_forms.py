"""One capture gives one result, in whatever form it comes."""

import gzip
import io
import json
import re
import shutil
import tarfile
import textwrap
import zipfile

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from llm_health import files
from llm_health.app.capture_scan import believed_controllers
from llm_health.capture import documents, intake
from llm_health.capture.documents import Unparsed, objects_in
from llm_health.capture.loading import load
from llm_health.capture.selectors import selector
from llm_health.errors import CouldNotLook
from llm_health.settings import Settings
from llm_health.text import rfc3339
from tests.capture.scenes import TAKEN, check, crashing, healthy, platform, reasons, states
from tests.rig import call_cli, run_cli
from tests.rig.must_gather import as_list, as_yaml, must_gather, write

STUCK = [("StartupStalled", "chat")]


@pytest.fixture
def bodies():
    return [*platform(), *healthy(), *crashing()]


def saved(content):
    def save(root, bodies):
        data = content(bodies)
        (root / "saved").write_bytes(data if isinstance(data, bytes) else data.encode())
        return [root / "saved"]

    return save


def folder(root, bodies):
    return must_gather(root / "must-gather.local.1", bodies, [TAKEN])


def archived(*formats):
    def save(root, bodies):
        path = folder(root, bodies)
        for number, name in enumerate(formats):
            path = root / shutil.make_archive(root / str(number), name, root, path.name)
        return [path]

    return save


def indented(written):
    return re.sub(r"(?ms)(?<=^items:\n).*?(?=^kind)", lambda items: textwrap.indent(items[0], "  "), written)


FORMS = {
    "a YAML list": saved(lambda bodies: as_yaml(as_list(bodies))),
    "indented by yq": saved(lambda bodies: indented(as_yaml(as_list(bodies)))),
    "YAML with aliases": saved(lambda bodies: yaml.dump(as_list(bodies))),
    "YAML documents": saved(lambda bodies: "# saved\n---\n" + "---\n".join(map(as_yaml, bodies)) + "---\n"),
    "indented, with another document": saved(
        lambda bodies: indented(as_yaml(as_list(bodies))) + "---\napiVersion: v1\nkind: ConfigMap\n"
    ),
    "a JSON list": saved(lambda bodies: json.dumps(as_list(bodies), indent=4)),
    "JSON documents": saved(lambda bodies: "\n".join(map(json.dumps, bodies))),
    "CRLF and a BOM": saved(
        lambda bodies: as_yaml(as_list(bodies)).replace("\n", "\r\n").encode("utf-8-sig")
    ),
    "PowerShell's JSON": saved(lambda bodies: json.dumps(as_list(bodies)).encode("utf-16")),
    "gzip": saved(lambda bodies: gzip.compress(as_yaml(as_list(bodies)).encode())),
    "a file for each": lambda root, bodies: [
        write(root / f"{n}.yml", as_yaml(b)) for n, b in enumerate(bodies)
    ],
    "a folder": lambda root, bodies: [folder(root, bodies)],
    "twice": lambda root, bodies: [folder(root, bodies), *archived("zip")(root, bodies)],
    **{name: archived(name) for name in ("tar", "gztar", "bztar", "xztar", "zip")},
    "a tar in a zip": archived("gztar", "zip"),
    "a zip in a tar": archived("zip", "gztar"),
}


@pytest.mark.parametrize("save", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_result(tmp_path, bodies, save):
    result = check(*save(tmp_path, bodies))
    assert states(result) == {"chat": ("down", "stuck"), "fine": ("unknown", "ok")}
    assert (result.code, reasons(result), result.json["capture"]["time"]) == (1, STUCK, rfc3339(TAKEN))
    assert all(sentence.startswith("The capture has no ") for sentence in result.json["unseen"])


def test_standard_input_needs_no_kubeconfig(bodies):
    result = run_cli("check", "--from", "-", stdin=as_yaml(as_list(bodies)))
    assert (result.code, result.stderr) == (1, "")
    assert f"2 targets. As of {rfc3339(TAKEN)}, the latest time in it." in result.stdout


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40))
WIDE = "a: &a {kind: Pod, b: [" + "x, " * 10_000 + "]}\nitems: [" + "*a, " * 10_000 + "]"
BAD_FILES = {
    "cut.yaml": ('kind: Secret\ndata: {password: "hunter2', "is not valid YAML or JSON at line"),
    "cut.json": ('{"items": [\n{"a": ', "is not valid JSON at line 2"),
    "binary.yaml": ("\0\1\2" * 9, "is not valid YAML"),
    "bomb.yaml": (BOMB, "counting what its aliases stand for"),
    "wide.yaml": (WIDE, "many times its own size"),
    "loop.yaml": ("a: &a [*a]", "is not valid YAML"),
    "deep.yaml": ("- " * 100_000, "nested over 100 deep"),
    "deep.json": ('{"a": ' * 100_000, "nested over 100 deep"),
    "deeper.json": ('{"a": ' * 101 + '"]]\\\\"' + "}" * 101, "nested over 100 deep"),
    "named.yaml": (
        '{apiVersion: v1, kind: Pod, metadata: {name: "\\e[2J", namespace: a}}',
        "without a valid name",
    ),
    "timestamp": ("soon", "holds no time"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_named_and_the_rest_is_read(tmp_path, bodies, name):
    content, words = BAD_FILES[name]
    bad = write(folder(tmp_path, bodies) / "a" / name, content)

    beside, alone = check(bad.parent.parent), check(bad)

    assert reasons(beside) == STUCK
    assert beside.json["unseen"][0].startswith(str(bad))
    assert words in beside.json["unseen"][0]
    assert (alone.code, alone.stderr.count("\n"), words in alone.stderr) == (2, 1, True)
    assert "hunter2" not in beside.stdout + alone.stderr


@pytest.mark.parametrize("cut", [FORMS["a YAML list"], FORMS["tar"], FORMS["gztar"]])
def test_what_comes_before_the_damage_is_kept(tmp_path, bodies, cut):
    [path] = cut(tmp_path, [*bodies, *(body for n in range(40) for body in healthy(f"m{n}", "zoo"))])
    content = path.read_bytes()
    path.write_bytes(content[: len(content) * 2 // 3] + b'\n"')
    result = check(path)
    assert reasons(result) == STUCK
    assert result.json["unseen"][0].startswith(str(path))


def test_a_dump_that_is_cut_at_any_line_accuses_nothing(tmp_path):
    written = as_yaml(as_list([*platform(), *healthy(), *healthy("other")])).splitlines(keepends=True)
    items = [number for number, line in enumerate(written) if line.startswith(("- ", "  status:"))]
    for end in items[len(items) // 3 :]:
        result = check(write(tmp_path / "cut.yaml", "".join(written[:end])))
        assert (result.code, reasons(result)) == (3, []), end
        assert "is cut short" in result.json["unseen"][0]


def test_brackets_in_text_are_no_nesting():
    assert len(list(objects_in(json.dumps({"a": '\\"' + "[" * 200, "b": "{" * 200}).encode()))) == 1


@pytest.mark.parametrize(("created", "refused"), [(TAKEN - 600, True), (TAKEN + 600, False)])
def test_two_clusters_are_refused_and_an_object_that_was_made_anew_is_not(tmp_path, created, refused):
    first, second = platform(), platform()
    for body in second:
        body["metadata"]["creationTimestamp"] = rfc3339(created)
    result = check(
        *(write(tmp_path / f"{n}.yaml", as_yaml(as_list(each))) for n, each in enumerate((first, second)))
    )
    assert (result.code == 2, "are from two clusters" in result.stderr) == (refused, refused)


def test_an_archive_writes_nothing_and_follows_no_link(tmp_path, bodies):
    outside = write(tmp_path / "outside.yaml", as_yaml(as_list(crashing("outside"))))
    content = as_yaml(as_list(bodies)).encode()
    (home := tmp_path / "capture").mkdir()
    (home / "link.yaml").symlink_to(outside)
    (home / "loop").symlink_to(home)
    with tarfile.open(home / "a.tar", "w") as archive:
        archive.add(home / "link.yaml")
        member = tarfile.TarInfo(f"../../../../../../..{tmp_path}/written.yaml")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    before = set(tmp_path.rglob("*"))

    result = check(home)

    assert reasons(result) == STUCK
    links = [said.split()[0] for said in result.json["unseen"] if "is a link" in said]
    assert links == [f"{home}/a.tar/{home}/link.yaml".replace("//", "/"), f"{home}/link.yaml"]
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("form", ["a folder", "gztar", "zip"])
@pytest.mark.parametrize(
    ("module", "limit", "words"),
    [
        (files, "MAX_FILES", "over 3 files"),
        (files, "MAX_BYTES", "GiB"),
        (intake, "MAX_OBJECTS", "over 3 objects"),
    ],
)
def test_past_a_limit_the_capture_is_refused(tmp_path, bodies, monkeypatch, form, module, limit, words):
    [path] = FORMS[form](tmp_path, bodies)
    monkeypatch.setattr(module, limit, 3)
    with pytest.raises(CouldNotLook, match=words):
        load([str(path)], Settings(), believed_controllers)


def test_a_file_that_is_too_large_is_named(tmp_path, bodies, monkeypatch):
    write(folder(tmp_path, bodies) / "large.yaml", "a: " + "x" * (2 << 20))
    monkeypatch.setattr(documents, "MAX_FILE_BYTES", 1 << 20)
    [problem] = load([str(tmp_path)], Settings(), believed_controllers).problems
    assert "large.yaml is larger than 1 MiB" in problem


def test_a_member_that_claims_a_terabyte_is_refused_before_it_is_read(tmp_path):
    member = tarfile.TarInfo("a.log")
    member.size = 1 << 40
    (tmp_path / "a.tar").write_bytes(member.tobuf())
    assert "holds over 32 GiB" in check(tmp_path / "a.tar").stderr


def test_archives_in_archives_end(tmp_path):
    content = b"kind: Pod"
    for _ in range(files.MAX_LAYERS + 1):
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            archive.writestr("a", content)
        content = packed.getvalue()
    (tmp_path / "a.zip").write_bytes(content)
    assert "is packed over 4 times" in check(tmp_path / "a.zip").stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--from", "missing"], "missing cannot be read: No such file"),
        (["--from", "EMPTY"], "holds no Kubernetes object"),
        (["--from", "CAPTURE", "--wait", "1m"], "--wait needs a cluster"),
        (["--from", "CAPTURE", "--at", "noon"], "bad --at"),
        (["--from", "CAPTURE", "-n", "other"], "nothing from the namespace other"),
        (["--from", "CAPTURE", "nameless"], "no model named nameless"),
        (["--from", "CAPTURE", "-l", "a in"], "no valid selector"),
        (["--at", "2030-01-31T18:00:00Z"], "needs --from"),
    ],
)
def test_what_cannot_be_looked_at_is_one_line(tmp_path, bodies, flags, words):
    (tmp_path / "empty").mkdir()
    paths = {"CAPTURE": folder(tmp_path, bodies), "EMPTY": tmp_path / "empty"}
    result = call_cli("check", *(paths.get(flag, flag) for flag in flags))
    assert (result.code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert words in result.stderr


DATA = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**18), 10**18) | st.text() | st.just("2030-01-31T18:00:00Z"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(min_size=1), inner, max_size=3),
    max_leaves=8,
)


@given(DATA, st.sampled_from([as_yaml, json.dumps, yaml.safe_dump]))
def test_an_object_is_read_as_it_was_written(spec, dump):
    body = {"apiVersion": "v1", "kind": "Pod", "spec": spec, "status": spec}
    assert next(objects_in(dump(as_list([body])).encode())) == body


@given(st.sampled_from([as_yaml, json.dumps]), st.integers(0, 90), st.integers(0, 90), st.binary(max_size=6))
def test_damage_is_a_message_and_no_exception(dump, start, end, noise):
    whole = dump(as_list([{"kind": "Pod", "metadata": {"name": "a", "labels": {"b": "c"}}}])).encode()
    try:
        found = list(objects_in(whole[:start] + noise + whole[end:]))
    except Unparsed as error:
        assert str(error).startswith("is ")
    else:
        assert all(isinstance(each, dict | documents.ListEnd) for each in found)


SELECTORS = ["a", "!a", "a=1", "a==2", "a!=1", "a in (1, 2)", "a notin (1)", "a=1,b", "a=", "a in (1),!b"]


def test_selectors_choose_what_the_api_server_chooses(cluster, namespace):
    for number, labels in enumerate([{}, {"a": "1"}, {"a": "2"}, {"a": "1", "b": "1"}, {"a": ""}]):
        metadata = {"name": f"m{number}", "namespace": namespace, "labels": labels}
        cluster.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
    everything = cluster.list("v1", "ConfigMap", namespace)
    for labels in SELECTORS:
        chosen = cluster.list("v1", "ConfigMap", namespace, labelSelector=labels)
        assert list(filter(selector(labels, ""), everything)) == chosen, labels
