"""MNIST and Fashion-MNIST by name: from the user's folder, or downloaded once to a cache."""

import hashlib
import os
import zlib
from dataclasses import dataclass
from pathlib import Path

from constructor.errors import InputError
from constructor.support.files import write_atomically
from constructor.support.progress import report

_TIMEOUT = 20  # Seconds of silence from a server.
_MAX_BYTES = 2**26


@dataclass(frozen=True)
class Download:
    """An images file and its labels file, each with the SHA-256 of its unpacked content."""

    folder: str
    homes: tuple[str, ...]
    files: dict[str, str]


_MNIST = (
    "https://ossci-datasets.s3.amazonaws.com/mnist/",
    "https://storage.googleapis.com/cvdf-datasets/mnist/",
)
_FASHION = (
    "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
    "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
)

DOWNLOADS = {
    "mnist": Download(
        "mnist",
        _MNIST,
        {
            "train-images-idx3-ubyte": (
                "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db"
            ),
            "train-labels-idx1-ubyte": (
                "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5"
            ),
        },
    ),
    "mnist-test": Download(
        "mnist",
        _MNIST,
        {
            "t10k-images-idx3-ubyte": (
                "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7"
            ),
            "t10k-labels-idx1-ubyte": (
                "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2"
            ),
        },
    ),
    "fashion-mnist": Download(
        "fashion-mnist",
        _FASHION,
        {
            "train-images-idx3-ubyte": (
                "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888"
            ),
            "train-labels-idx1-ubyte": (
                "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9"
            ),
        },
    ),
    "fashion-mnist-test": Download(
        "fashion-mnist",
        _FASHION,
        {
            "t10k-images-idx3-ubyte": (
                "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b"
            ),
            "t10k-labels-idx1-ubyte": (
                "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34"
            ),
        },
    ),
}


def fetch(name: str) -> tuple[Path, Path]:
    """The checked images file and labels file of one of `DOWNLOADS`."""
    download = DOWNLOADS[name]
    images, labels = (_fetch_file(download, file) for file in download.files)
    return images, labels


def cache_folder() -> Path:
    """Where downloads are kept."""
    home = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA")
    return (Path(home) if home else Path.home() / ".cache") / "network-constructor"


def _fetch_file(download: Download, file: str) -> Path:
    if own := os.environ.get("CONSTRUCTOR_DATA"):
        return _from_own_folder(Path(own).expanduser(), download, file)
    folder = cache_folder() / download.folder
    for path in _present(folder, file):
        if _matches(path.read_bytes(), download.files[file]):
            return path
    failures = []
    for home in download.homes:
        try:
            content = _get(f"{home}{file}.gz")
        except OSError as error:
            failures.append(f"{home}: {getattr(error, 'reason', error)}")
            continue
        if _matches(content, download.files[file]):
            return _store(folder / f"{file}.gz", content)
        failures.append(f"{home}: wrong checksum")
    raise InputError(
        f"Cannot download {file}.gz ({'; '.join(failures)}). Put {_wanted(download)} in {folder}, "
        f"or set CONSTRUCTOR_DATA to a folder that has them in {download.folder}/."
    )


def _from_own_folder(root: Path, download: Download, file: str) -> Path:
    """Whoever names a folder has a reason, so nothing is downloaded behind their back."""
    found = _present(root / download.folder, file) + _present(root, file)
    for path in found:
        try:
            if _matches(path.read_bytes(), download.files[file]):
                return path
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    problem = f"{found[0]} has the wrong checksum" if found else f"there is no {file}.gz"
    raise InputError(
        f"CONSTRUCTOR_DATA is {root}, but {problem}. Put {_wanted(download)} from "
        f"{download.homes[0]} in {root / download.folder}, or unset it to have them downloaded."
    )


def _wanted(download: Download) -> str:
    return " and ".join(f"{file}.gz" for file in download.files)


def _present(folder: Path, file: str) -> list[Path]:
    return [path for path in (folder / f"{file}.gz", folder / file) if os.path.isfile(path)]


def _matches(content: bytes, checksum: str) -> bool:
    """Mirrors pack the same data differently, so the sum is that of the unpacked bytes."""
    if content.startswith(b"\x1f\x8b"):
        try:
            content = zlib.decompressobj(wbits=31).decompress(content, _MAX_BYTES)
        except zlib.error:
            return False
    return hashlib.sha256(content).hexdigest() == checksum


def _get(url: str) -> bytes:
    from http.client import HTTPException
    from urllib.request import urlopen

    content = bytearray()
    try:
        with urlopen(url, timeout=_TIMEOUT) as response:
            size = response.length
            while len(content) <= _MAX_BYTES and (chunk := response.read(2**18)):
                content += chunk
                report(f"Downloading {url.rpartition('/')[2]}", len(content), size)
    except HTTPException as error:
        raise OSError("the answer was broken off") from error
    return bytes(content)


def _store(path: Path, content: bytes) -> Path:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot make the cache {path.parent}: {error.strerror}. "
            "Set XDG_CACHE_HOME to a folder that can be written."
        ) from error
    write_atomically(path, content)
    return path
