"""Plain data as bytes: tensors as safetensors, the structure around them as JSON. Never a pickle."""

import json
from typing import Any

import numpy as np
import safetensors.numpy
import torch
from safetensors import SafetensorError
from torch import Tensor

from grader.contract.plain import Opaque

_STRUCTURE = "structure"
_SCALARS = {str, int, float, bool, type(None)}


def pack(value: Any) -> bytes:
    # Through NumPy, which safetensors writes several times as fast as it does torch.
    arrays: dict[str, np.ndarray] = {}
    # A tensor that stands in several places is stored once.
    keys: dict[int, str] = {}

    def encode(item: Any) -> Any:
        if type(item) in _SCALARS:
            return item
        if isinstance(item, Tensor | np.ndarray):
            key = keys.setdefault(id(item), str(len(keys)))
            arrays[key] = np.asarray(item.numpy() if isinstance(item, Tensor) else item, order="C")
            return {"tensor" if isinstance(item, Tensor) else "array": key}
        if isinstance(item, dict) and not all(isinstance(key, str) for key in item):
            return {"pairs": [[encode(key), encode(inner)] for key, inner in item.items()]}
        if isinstance(item, dict):
            return {"dict": {key: encode(inner) for key, inner in item.items()}}
        if isinstance(item, list | tuple):
            return {"list" if isinstance(item, list) else "tuple": [encode(inner) for inner in item]}
        if isinstance(item, Opaque):
            return {"opaque": item.description} | ({"translated": item.translated} if item.translated else {})
        return item

    structure = json.dumps(encode(value), separators=(",", ":")).encode()
    return safetensors.numpy.save(arrays | {_STRUCTURE: np.frombuffer(structure, dtype=np.uint8)})


def unpack(data: bytes) -> Any:
    """Undo `pack`. Raises ValueError for any other bytes."""

    def decode(item: Any) -> Any:
        if type(item) in _SCALARS:
            return item
        match item:
            case {"tensor": key}:
                return torch.from_numpy(arrays[key])
            case {"array": key}:
                return arrays[key]
            case {"dict": dict(items)}:
                return {key: decode(inner) for key, inner in items.items()}
            case {"pairs": list(pairs)}:
                return {decode(key): decode(inner) for key, inner in pairs}
            case {"list": list(items)}:
                return [decode(inner) for inner in items]
            case {"tuple": list(items)}:
                return tuple(decode(inner) for inner in items)
            case {"opaque": str(description), "translated": str(translated)}:
                return Opaque(description, translated)
            case {"opaque": str(description)}:
                return Opaque(description)
        raise ValueError("unknown structure")

    try:
        arrays = safetensors.numpy.load(data)
        return decode(json.loads(arrays[_STRUCTURE].tobytes()))
    except (SafetensorError, KeyError, TypeError, RuntimeError) as error:
        raise ValueError(f"not packed data: {error}") from error
