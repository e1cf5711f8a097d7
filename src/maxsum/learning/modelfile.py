"""The model file: a zip archive of `model.json` and `weights.npy`. Loading runs no code."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any, get_args

import numpy as np

from maxsum.core.arrays import Floats, as_count
from maxsum.core.errors import InputError
from maxsum.core.files import PathLike, replacing
from maxsum.core.graph import Graph
from maxsum.learning.learner import Ending
from maxsum.learning.model import Model
from maxsum.learning.options import check_options
from maxsum.learning.parametrisation import (
    TIES,
    DiscreteInputs,
    Joint,
    NodeFeatures,
    Parametrisation,
    SharedTable,
)
from maxsum.learning.vocabulary import Vocabulary

_FORMAT = "maxsum model"
_VERSION = 1
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    RuntimeError,
)


def write_model(path: PathLike, options: Mapping[str, Any], model: Model) -> None:
    header = {
        "format": _FORMAT,
        "version": _VERSION,
        "options": {name: _encode_option(name, value) for name, value in options.items()},
        "classes": model.classes.values,
        "parametrisation": _describe(model.parametrisation),
        "ending": model.ending,
        "history": model.history,
    }
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("model.json"), json.dumps(header), zipfile.ZIP_DEFLATED)
        with archive.open(zipfile.ZipInfo("weights.npy"), "w", force_zip64=True) as member:
            np.lib.format.write_array(member, model.weights.astype("<f8"), version=(1, 0))


def read_model(path: PathLike, defaults: Mapping[str, Any]) -> tuple[dict[str, Any], Model]:
    """The estimator's options, with `defaults` for those that the file predates, and the model."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _read(archive, defaults)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except (*_DAMAGE, OSError) as error:
            raise InputError(f"{path} is not a maxsum model, or is damaged ({error})") from None


def _read(archive: zipfile.ZipFile, defaults: Mapping[str, Any]) -> tuple[dict[str, Any], Model]:
    header = json.loads(archive.read("model.json"))
    if header["format"] != _FORMAT or header["ending"] not in get_args(Ending):
        raise ValueError("its header is not ours")
    if as_count(header["version"], "the format version", least=1) > _VERSION:
        raise InputError(
            f"it has format version {header['version']}, and this maxsum reads up to "
            f"{_VERSION}: upgrade maxsum"
        )
    options = dict(defaults)
    for name, value in header["options"].items():
        if name not in defaults:
            raise InputError(f"it has the option {name!r}, which this maxsum lacks: upgrade maxsum")
        options[name] = _decode_option(name, value)
    check_options(options)
    classes = Vocabulary(_tuples(header["classes"]), "label")
    parametrisation = _rebuild(header["parametrisation"], as_count(len(classes), "labels", least=1))
    weights = _read_weights(archive, parametrisation.n_weights)
    return options, Model(
        classes, parametrisation, weights, header["ending"], list(header["history"])
    )


def _read_weights(archive: zipfile.ZipFile, count: int) -> Floats:
    with archive.open("weights.npy") as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        weights = np.frombuffer(member.read(), "<f8").astype(np.float64)
    if dtype != "<f8" or not shape == weights.shape == (count,) or not np.isfinite(weights).all():
        raise ValueError(f"it should hold {count} finite weights")
    return weights


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _encode_option(name: str, value: Any) -> Any:
    if isinstance(value, Graph):
        return {"n_nodes": value.n_nodes, "edges": value.edges.tolist()}
    if name == "classes" and value is not None:
        return Vocabulary(value, "label").values
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, str | int | float):
        return value
    raise InputError(
        f"a model file cannot store {name}, which is a {type(value).__name__}: "
        f"set it to a plain value or None before saving"
    )


def _decode_option(name: str, value: Any) -> Any:
    if name == "graph" and isinstance(value, dict):
        return Graph(value["n_nodes"], value["edges"])
    return list(_tuples(value)) if isinstance(value, list) else value


def _describe(parametrisation: Parametrisation) -> dict[str, Any]:
    if isinstance(parametrisation, Joint):
        return {"unary": "joint", "n_weights": parametrisation.n_weights}
    unary, pairwise = parametrisation.unary, parametrisation.pairwise
    if isinstance(unary, NodeFeatures):
        fields: dict[str, Any] = {
            "unary": "linear",
            "n_features": unary.n_features,
            "intercept": unary.intercept,
        }
    else:
        fields = {"unary": "table", "inputs": unary.inputs.values, "n_nodes": unary.n_nodes}
    return {**fields, "pairwise": pairwise}


def _rebuild(fields: Mapping[str, Any], k: int) -> Parametrisation:
    unary: NodeFeatures | DiscreteInputs
    if fields["unary"] == "joint":
        return Joint(as_count(fields["n_weights"], "n_weights"), k)
    if fields["unary"] == "linear":
        unary = NodeFeatures(
            as_count(fields["n_features"], "n_features"), bool(fields["intercept"])
        )
    else:
        n_nodes = None if fields["n_nodes"] is None else as_count(fields["n_nodes"], "n_nodes")
        unary = DiscreteInputs(Vocabulary(_tuples(fields["inputs"]), "input"), n_nodes)
    if fields["pairwise"] not in TIES:
        raise ValueError(f"unknown pairwise term {fields['pairwise']!r}")
    return SharedTable(unary, k, fields["pairwise"])
