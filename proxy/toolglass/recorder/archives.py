"""Reads Inspect's `.eval` files, which are zip archives with a JSON file for each sample."""

import struct
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import zstandard

from toolglass.errors import ToolglassError
from toolglass_adapters.formats.records import FORMATS, RecordError
from toolglass_adapters.wire.jsonio import JsonObject, as_object, load_as_python_does

ZIP_MARK = b"PK\x03\x04"
_MIB = 2**20
MEMBER_LIMIT, TOTAL_LIMIT = 256 * _MIB, 8192 * _MIB
_MOST_EXPANSION = 1000
_ZSTANDARD = 93
_LOCAL_HEADER = struct.Struct("<26xHH")


def _samples(archive: zipfile.ZipFile, path: Path) -> list[zipfile.ZipInfo]:
    """A sample that was run again is there twice, and the later one counts."""
    found = {
        one.filename: one
        for one in archive.infolist()
        if one.filename.startswith("samples/") and not one.is_dir()
    }
    if not found:
        raise ToolglassError(f"{path} is a zip archive, but no Inspect log with samples. {FORMATS}")
    sizes = [one.file_size for one in found.values()]
    if max(sizes) > MEMBER_LIMIT or sum(sizes) > min(
        TOTAL_LIMIT, _MIB + _MOST_EXPANSION * path.stat().st_size
    ):
        raise ToolglassError(
            f"{path} expands to {sum(sizes) / _MIB:,.0f} MiB. The limit is {MEMBER_LIMIT // _MIB} MiB for a "
            f"sample, and for all {TOTAL_LIMIT // 2**30} GiB or {_MOST_EXPANSION:,} times the file's size"
        )
    return list(found.values())


def _read(archive: zipfile.ZipFile, file: IO[bytes], member: zipfile.ZipInfo) -> bytes:
    """No more than the size that it declares. Before Python 3.14, `zipfile` does not know Zstandard."""
    if member.compress_type != _ZSTANDARD:
        with archive.open(member) as opened:
            return opened.read(member.file_size)
    file.seek(member.header_offset)
    file.seek(sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))), 1)
    frames = zstandard.ZstdDecompressor().stream_reader(
        file.read(member.compress_size), read_across_frames=True
    )
    return frames.read(member.file_size)


def samples_in(file: IO[bytes], path: Path) -> Iterator[tuple[int, JsonObject | RecordError]]:
    """Each sample as a log of its own, with its number, or what is wrong with it."""
    try:
        with zipfile.ZipFile(file) as archive:
            samples, start = _samples(archive, path), archive.NameToInfo.get("_journal/start.json")
            head = (
                load_as_python_does(_read(archive, file, start))
                if start and start.file_size < MEMBER_LIMIT
                else None
            )
            evaluation = {"task": None} | as_object(as_object(head).get("eval"))
            for number, member in enumerate(samples, 1):
                if sample := load_as_python_does(_read(archive, file, member)):
                    yield number, {"eval": evaluation, "samples": [sample]}
                else:
                    yield number, RecordError(f"{member.filename} is not a JSON object")
    except (zipfile.BadZipFile, zlib.error, zstandard.ZstdError, struct.error, RuntimeError) as error:
        raise ToolglassError(
            f"cannot read {path}, which is a damaged or encrypted zip archive: {error}"
        ) from error
