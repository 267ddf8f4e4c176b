"""ONNX files made elsewhere, and the entry in which one records its patches."""

import json
import os
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import ModelProto

from constructor.errors import InputError
from constructor.proof.readers.metadata import METADATA_KEY
from constructor.proof.readers.onnx_reader import read_bytes
from constructor.proof.rules.coverage import Coverage

PATCH_KEY = "constructor.patches"


def load_graph(path: str | os.PathLike[str]) -> ModelProto:
    """The checked graph of a file, with all of its weights inside it."""
    content = read_bytes(path)
    try:
        proto = ModelProto.FromString(content)
        onnx.load_external_data_for_model(proto, str(Path(path).parent))
        onnx.checker.check_model(proto)
    except (DecodeError, onnx.checker.ValidationError, ValueError, TypeError, OSError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"The model is not a whole, valid ONNX file: {cause}") from error
    return proto


def is_own(proto: ModelProto) -> bool:
    """Whether `build` saved the file."""
    return any(entry.key == METADATA_KEY for entry in proto.metadata_props)


def origin(path: str | os.PathLike[str]) -> str | None:
    """For a valid file that `build` did not save, the start of a sentence that says so."""
    try:
        proto = load_graph(path)
    except InputError:
        return None
    patched = any(entry.key == PATCH_KEY for entry in proto.metadata_props)
    return None if is_own(proto) else f"{path} was made elsewhere{' and then patched' * patched}"


def patch_records(proto: ModelProto) -> tuple[dict[str, Any], ...]:
    """What each patch of the graph says of itself, oldest first. No proof relies on it."""
    texts = [entry.value for entry in proto.metadata_props if entry.key == PATCH_KEY]
    try:
        return checked_records(json.loads(texts[0]) if texts else [])
    except (ValueError, RecursionError):
        raise InputError("The model's record of its patches is damaged.") from None


def stated_rules(proto: ModelProto, columns: int) -> Coverage | None:
    """The rules, and their domain, that the newest patch with any says that the graph obeys."""
    stated = (record.get("certificate") for record in reversed(patch_records(proto)))
    found = next((c["rules"] for c in stated if type(c) is dict and "rules" in c), None)
    return None if found is None else Coverage.from_json(found, columns)


def checked_records(records: Any) -> tuple[dict[str, Any], ...]:
    """``records``, if each has the fields that a later patch reads."""
    if type(records) is not list or not all(
        type(record) is dict and type(record.get("case_hashes")) is str for record in records
    ):
        raise InputError("The model's record of its patches is damaged.")
    return tuple(records)


def with_records(proto: ModelProto, records: list[dict[str, Any]]) -> bytes:
    """The file's bytes."""
    kept = {entry.key: entry.value for entry in proto.metadata_props}
    onnx.helper.set_model_props(proto, kept | {PATCH_KEY: json.dumps(records, allow_nan=False)})
    return proto.SerializeToString()
