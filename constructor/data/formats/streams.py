"""The bytes of a file or of standard input, unpacked if need be."""

import bz2
import gzip
import io
import lzma
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from constructor.data import limits
from constructor.data.formats.meter import Meter
from constructor.errors import InputError

_PACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh91AY": bz2, b"\xfd7zXZ\0": lzma}
_CHUNK = 2**19  # Shorter than any line with too many cells, as `Meter` needs.
_LARGE = 2**26  # More bytes are not held in memory until the whole has kept to the limits.


@contextmanager
def opened(path: Path | None, source: str) -> Iterator[IO[bytes]]:
    """The unpacked content of ``path``, or of standard input, as a stream that can seek."""
    try:
        with ExitStack() as stack:
            stream = _standard_input() if path is None else stack.enter_context(path.open("rb"))
            if path is None or not path.is_file():
                copy = stack.enter_context(tempfile.SpooledTemporaryFile(_LARGE))
                for chunk in _chunks(stream, source):
                    copy.write(chunk)
                copy.seek(0)
                stream = copy
            else:
                limits.check_limit(source, path.stat().st_size, limits.MAX_BYTES, "bytes")
            start = peek(stream, 8)
            for magic, packer in _PACKERS.items():
                if start.startswith(magic):
                    stream = stack.enter_context(packer.open(stream))
            yield stream
    except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
        raise InputError(f"Cannot unpack {source}: it is damaged or cut short.") from error
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror or error}.") from error


def peek(stream: IO[bytes], size: int) -> bytes:
    """The first ``size`` bytes, which are then still to be read."""
    start = stream.read(size)
    stream.seek(0)
    return start


def read_all(stream: IO[bytes], source: str) -> bytes:
    """All of a stream that can seek, unless it runs past a limit."""
    kept, size = [], 0
    for chunk in _chunks(stream, source):
        size += len(chunk)
        if size <= _LARGE:
            kept.append(chunk)
    if size <= _LARGE:
        return b"".join(kept)
    kept.clear()
    stream.seek(0)
    return stream.read(size)


@contextmanager
def parsing(source: str, kind: str) -> Iterator[None]:
    """Turn whatever a library raises on a damaged file into one clear error."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        detail = " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
        raise InputError(f"Cannot read {source} as {kind}: {detail}.") from error


def _chunks(stream: IO[bytes], source: str) -> Iterator[bytes]:
    meter = Meter(source)
    while chunk := stream.read(_CHUNK):
        meter.add(chunk)
        yield chunk


def _standard_input() -> IO[bytes]:
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("DATA is -, but nothing is piped to standard input.")
    if hasattr(sys.stdin, "buffer"):
        return sys.stdin.buffer
    return io.BytesIO(sys.stdin.read().encode())
