"""The files in a folder or an archive, read in place. No member's name is ever used as a path."""

import bz2
import gzip
import io
import lzma
import os
import posixpath
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple, Self

from llm_health.errors import CouldNotLook
from llm_health.text import printable_name

MAX_FILES = 500_000
MAX_BYTES = 32 << 30
# A .tar.gz in a zip, with a compressed log in it, has four.
MAX_LAYERS = 4
CHUNK = 1 << 20

_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile)
_COMPRESSIONS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}


class TooMuch(Exception):
    """A file's reader is past one of its limits. Its text says which."""


class File(NamedTuple):
    # For matching and for messages. It starts with the path that was given.
    name: str
    # It can be read until the next file is taken.
    stream: "io.BufferedReader[Any]"
    # It was named itself, and not found in a folder or an archive.
    given: bool


def label(name: str) -> str:
    return "standard input" if name == "-" else printable_name(name, 400)


def open_path(path: str) -> IO[bytes]:
    return open(0 if path == "-" else path, "rb", closefd=path != "-")


def is_pipe(path: str) -> bool:
    try:
        return Path(path).is_fifo()
    except OSError:
        return False


def _unread(name: str, error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{label(name)} cannot be read: {error.strerror}"
    return f"{label(name)} is cut short or damaged, and was read as far as it goes"


@contextmanager
def spooled(stream: IO[bytes], name: str) -> Iterator[IO[bytes]]:
    """A copy in a temporary file that has no name, for what must be read twice or out of order."""
    with TemporaryFile() as copy:
        shutil.copyfileobj(_Metered(stream, Walk(name).spend), copy, CHUNK)
        copy.seek(0)
        yield copy


class _Metered(io.RawIOBase):
    def __init__(self, stream: Any, spend: Callable[[int], None]) -> None:
        self._stream, self._spend = stream, spend

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        # A full read would lose what it had decompressed before it met the damage.
        piece = getattr(self._stream, "read1", self._stream.read)(len(buffer))
        self._spend(len(piece))
        buffer[: len(piece)] = piece
        return len(piece)


class _Header(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        """tarfile takes a header that is cut or damaged for the end, and says nothing."""
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError from None

    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        """tarfile would read a long name or an extended header of any size into memory."""
        if not self.isreg() and self.size > CHUNK:
            raise tarfile.TarError
        return super()._proc_member(archive)  # type: ignore[misc]


class Walk:
    """One path. What cannot be read is noted in `problems`, and the rest is still given."""

    def __init__(self, path: str, on_read: Callable[[int], None] = lambda size: None) -> None:
        self._path, self._on_read = path, on_read
        self._files = self._bytes = 0
        self.problems: list[str] = []

    def spend(self, size: int) -> None:
        self._require_room(size)
        self._bytes += size
        self._on_read(self._bytes)

    def _require_room(self, size: int) -> None:
        if self._bytes + size > MAX_BYTES:
            raise CouldNotLook(f"{label(self._path)} holds over {MAX_BYTES >> 30} GiB. Give it in parts")

    def _count(self) -> None:
        self._files += 1
        if self._files > MAX_FILES:
            raise CouldNotLook(f"{label(self._path)} holds over {MAX_FILES:,} files. Give it in parts")

    @contextmanager
    def _noting(self, name: str) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            self.problems.append(_unread(name, error))

    def files(self, content: IO[bytes] | None = None) -> Iterator[File]:
        """`content` stands in for a path that cannot be opened again."""
        if content is not None:
            yield from self._unpacked(self._path, content, 0, given=True)
        elif self._path != "-" and os.path.isdir(self._path):  # noqa: PTH112
            yield from self._folder()
        else:
            yield from self._opened(self._path, given=True)

    def read_each(self, read: Callable[[File], str], content: IO[bytes] | None = None) -> list[str]:
        """Gives all problems, as sentences. `read` gives what is wrong with one file, if anything."""
        problems = []
        for file in self.files(content):
            try:
                if problem := read(file):
                    problems.append(f"{label(file.name)} {problem}")
            except _DAMAGE as error:
                problems.append(_unread(file.name, error))
            except TooMuch as error:
                said = f"{label(file.name)} is too much at once: {error}. Give it in parts"
                raise CouldNotLook(said) from None
        return problems + self.problems

    def _folder(self) -> Iterator[File]:
        def note(error: OSError) -> None:
            self.problems.append(_unread(error.filename, error))

        root = os.path.realpath(self._path)
        for folder, folders, names in os.walk(self._path, onerror=note):
            folders.sort()
            for path in (Path(folder, name) for name in (*sorted(names), *folders)):
                self._count()
                if path.is_symlink():
                    self._note_link(str(path), not Path(os.path.realpath(path)).is_relative_to(root))
                # A pipe never ends.
                elif os.path.isfile(path):  # noqa: PTH113
                    yield from self._opened(str(path), given=False)

    def _note_link(self, name: str, leads_out: bool) -> None:
        """A stranger's capture may link to any file of ours. What is inside it is read in its own place."""
        if leads_out:
            self.problems.append(
                f"{label(name)} is a link to something outside, and was not read. Give it by name"
            )

    def _opened(self, name: str, given: bool) -> Iterator[File]:
        with self._noting(name), open_path(name) as file:
            yield from self._unpacked(name, file, 0, given)

    def _unpacked(self, name: str, raw: Any, layers: int, given: bool) -> Iterator[File]:
        with self._noting(name):
            head = raw.peek(512)[:512]
            unpack = next((way for magic, way in _COMPRESSIONS.items() if head.startswith(magic)), None)
            is_zip, is_tar = head.startswith(b"PK\x03\x04"), head[257:262] == b"ustar"
            if not (unpack or is_zip or is_tar):
                yield File(name, io.BufferedReader(_Metered(raw, self.spend), 1 << 16), given)
            elif layers >= MAX_LAYERS:
                self.problems.append(f"{label(name)} is packed over {MAX_LAYERS} times, and was not read")
            elif unpack:
                yield from self._unpacked(name, unpack(raw), layers + 1, given)
            elif is_tar:
                yield from self._tar(name, raw, layers + 1)
            elif not layers and raw.seekable():
                yield from self._zip(name, raw, layers + 1)
            else:
                with spooled(raw, name) as copy:
                    yield from self._zip(name, copy, layers + 1)

    def _tar(self, name: str, raw: Any, layers: int) -> Iterator[File]:
        with tarfile.open(fileobj=raw, mode="r|", bufsize=1 << 16, tarinfo=_Header) as archive:
            while member := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]
                self._count()
                self._require_room(member.size)
                end = self._bytes + member.size
                if member.isreg() and (content := archive.extractfile(member)):
                    yield from self._unpacked(f"{name}/{member.name}", content, layers, given=False)
                elif member.issym():
                    target = posixpath.normpath(
                        posixpath.join(posixpath.dirname(member.name), member.linkname)
                    )
                    self._note_link(f"{name}/{member.name}", target.startswith(("/", "../")))
                # What is skipped must be decompressed all the same.
                self.spend(max(0, end - self._bytes))

    def _zip(self, name: str, raw: Any, layers: int) -> Iterator[File]:
        with zipfile.ZipFile(raw) as archive:
            self._require_room(sum(member.file_size for member in archive.infolist()))
            for member in archive.infolist():
                self._count()
                path = f"{name}/{member.filename}"
                try:
                    with self._noting(path), archive.open(member) as content:
                        yield from self._unpacked(path, content, layers, given=False)
                except (RuntimeError, NotImplementedError):
                    self.problems.append(f"{label(path)} is encrypted, or packed in an unknown way")
