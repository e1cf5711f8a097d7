"""A model as plain values and arrays. Model files and pickles both store this.

It names no class or module of the library, so those may move. Its own keys may never change.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from maxsum.core.arrays import as_count
from maxsum.core.graph import Graph
from maxsum.learning.features.choice import ENCODERS
from maxsum.learning.features.column_scores import ColumnScores
from maxsum.learning.features.encoder import Encoder
from maxsum.learning.features.keys import KeyIndex
from maxsum.learning.features.names import Named
from maxsum.learning.features.vocabulary import Vocabulary
from maxsum.learning.model import Model
from maxsum.learning.parametrisation.learned_graph import LearnedGraph
from maxsum.learning.parametrisation.linear import Factored, Joint, Parametrisation
from maxsum.learning.parametrisation.multilabel import MultiLabel, ScoredColumns
from maxsum.learning.parametrisation.tables import TableModel
from maxsum.learning.persistence.values import tuples

# A model has the lowest version that can hold it, so that no release misreads a later one's.
VERSION, MULTILABEL_VERSION, NEWEST_VERSION = 1, 2, 3
_NEW_KEYS = {"hops", "known", "table", "candidates", "means", "transformer", "is_hierarchy"}
_TABLE_FIELDS = ("pairwise", "supermodular", "graph", "symmetric", "antisymmetric")


def describe_model(model: Model) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its header, and its vectors by name. The values that users chose are left as they are."""
    fields, vectors = _describe(model.parametrisation)
    keys = {*fields, *fields.get("nodes", ()), *fields.get("columns", ()), *model.notes}
    is_new = model.edge_temperature or model.ending == "time_limit" or keys & _NEW_KEYS
    oldest = MULTILABEL_VERSION if "columns" in fields else VERSION
    header = {
        "version": NEWEST_VERSION if is_new else oldest,
        "classes": model.classes.values,
        **({"states": model.classes.n_states} if model.classes.n_states else {}),
        "parametrisation": fields,
        "ending": model.ending,
        "history": model.history,
        "temperature": model.temperature,
        **({"edge_temperature": model.edge_temperature} if model.edge_temperature else {}),
        "notes": model.notes,
    }
    return header, vectors | {"weights": model.weights}


def rebuild_model(header: Mapping[str, Any], vectors: Mapping[str, Any]) -> Model:
    classes = Vocabulary(tuples(header["classes"]), "label")
    k = as_count(len(classes), "labels", least=1)
    if "states" in header:
        counts = zip(header["states"], classes.values, strict=True)
        classes.n_states = [as_count(count, "states", least=1) for count, _ in counts]
        k = sum(classes.n_states)
    form = _rebuild(header["parametrisation"], k, vectors)
    weights, temperature = vectors["weights"], float(header["temperature"])
    history, notes = list(header["history"]), dict(header["notes"])
    model = Model(classes, form, weights, header["ending"], history, temperature, notes)
    if "edge_temperature" in header:
        return replace(model, edge_temperature=float(header["edge_temperature"]))
    return model


def _describe_encoder(encoder: Encoder | None) -> dict[str, Any] | None:
    if encoder is None:
        return None
    name = next(name for name, kind in ENCODERS.items() if type(encoder) is kind)
    return {"kind": name, **encoder.describe()}


def _rebuild_encoder(fields: Mapping[str, Any]) -> Encoder:
    return ENCODERS[fields["kind"]](**{name: x for name, x in fields.items() if name != "kind"})


def _describe(form: Parametrisation) -> tuple[dict[str, Any], dict[str, Any]]:
    if isinstance(form, Joint):
        nodes = {"nodes": _describe_encoder(form.encoder)} if form.encoder else {}
        return {"n_weights": form.n_weights, **nodes}, {}
    fields: dict[str, Any] = {
        "nodes": _describe_encoder(form.encoder),
        "intercept": form.intercept,
        "edges": _describe_encoder(form.tables.encoder),
        "tables": {name: getattr(form.tables, name) for name in _TABLE_FIELDS},
    }
    vectors: dict[str, Any] = {"node_keys": form.index.keys, "edge_keys": form.tables.index.keys}
    # These are kept out of the encoder's fields, where release 0.1.0 would call them damage.
    for name, encoder in ("node_texts", form.encoder), ("edge_texts", form.tables.encoder):
        if isinstance(encoder, Named) and encoder.text_keys is not None:
            fields[name] = sorted(map(str, encoder.text_keys))
    if form.image_axes:
        fields["image_axes"] = form.image_axes
    if form.hops:
        fields["hops"] = form.hops
    if isinstance(form, MultiLabel):
        kind = form.classes[0].dtype
        fields["columns"] = {
            "classes": form.classes,
            "type": kind.kind if kind.kind in "OUS" else kind.name,
            "target": form.target,
            "names": form.names,
            **({"is_hierarchy": True} if form.is_hierarchy else {}),
        }
    if (learned := form.tables.structure) is not None:
        fields["learned"] = {"n_nodes": learned.graph.n_nodes, "own": form.tables.has_own_edges}
        ends = learned.graph.edges.reshape(-1).astype(np.int64)
        vectors |= {"ends": ends, "kinds": learned.kinds, "strengths": learned.strengths}
    return fields, vectors if form.pairs is None else {**vectors, "pairs": form.pairs}


def _rebuild(fields: Mapping[str, Any], k: int, vectors: Mapping[str, Any]) -> Parametrisation:
    if "n_weights" in fields:
        encoder = _rebuild_encoder(fields["nodes"]) if "nodes" in fields else None
        return Joint(k, as_count(fields["n_weights"], "n_weights"), encoder)
    nodes, edges = (KeyIndex(vectors["node_keys"]), KeyIndex(vectors["edge_keys"]))
    tables = TableModel(
        **{name: fields["tables"][name] for name in _TABLE_FIELDS},
        encoder=None if fields["edges"] is None else _rebuild_encoder(fields["edges"]),
        index=edges,
    )
    if learned := fields.get("learned"):
        graph = Graph(learned["n_nodes"], vectors["ends"].reshape(-1, 2))
        tables.structure = LearnedGraph(graph, vectors["kinds"], vectors["strengths"])
        tables.has_own_edges = bool(learned["own"])
    encoder, intercept = _rebuild_encoder(fields["nodes"]), bool(fields["intercept"])
    form = Factored(k, encoder, intercept, tables, nodes, vectors.get("pairs"))
    for name, own in ("node_texts", encoder), ("edge_texts", tables.encoder):
        if isinstance(own, Named):
            own.text_keys = set(map(str, fields[name])) if name in fields else None
    form.image_axes = as_count(fields.get("image_axes", 0), "image_axes")
    form.hops = as_count(fields.get("hops", 0), "hops")
    if (columns := fields.get("columns")) is None:
        return form
    classes = [np.array(own, columns["type"]) for own in columns["classes"]]
    target, names = columns["target"], columns.get("names")
    kind = ScoredColumns if isinstance(encoder, ColumnScores) else MultiLabel
    is_hierarchy = bool(columns.get("is_hierarchy"))
    return kind(
        **vars(form), classes=classes, target=target, names=names, is_hierarchy=is_hierarchy
    )
