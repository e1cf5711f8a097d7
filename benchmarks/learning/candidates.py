"""CandidateClassifier on tracking, record linkage and dependency heads.

Each peer is logistic regression on the same rows, followed by an exact solver of the constraints.
"""

import common
from common import report, timed

# isort: split
import networkx as nx
import numpy as np
import pandas as pd
from scipy import optimize, sparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import maxsum as ms

KEYS = ["node", "candidate"]


def log_odds(X, y, new):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    features = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    model = make_pipeline(features, LogisticRegression(max_iter=500))
    return model.fit(X.drop(columns=KEYS), y).decision_function(new.drop(columns=KEYS))


def programmed(X, scores, capacity):
    """The best rows, with at most one for a node and `capacity` for a candidate."""
    rows = (sparse.csr_array((np.ones(len(X)), (X[key], np.arange(len(X))))) for key in KEYS)
    limits = [(own, 0, most) for own, most in zip(rows, (1, capacity), strict=True)]
    return optimize.milp(-scores, constraints=limits, integrality=1, bounds=(0, 1)).x.round()


def film(data, number):
    """The rows, their labels, and the number of true links, of which a few have no row."""
    cells = np.load(data / f"learning/candidates/epidermis{number}.npz")
    (before, now, shared), area = cells["overlap"].T, cells["area"]
    X = pd.DataFrame({"node": now, "candidate": before})
    X["of_before"], X["of_now"] = shared / area[before], shared / area[now]
    X["iou"] = shared / (area[before] + area[now] - shared)
    X["distance"] = np.hypot(*(cells["xy"][now] - cells["xy"][before]).T)
    X["growth"] = np.log(area[now] / area[before])
    X["change"] = X.growth.abs()
    return X, 1.0 * (cells["previous"][now] == before), (cells["previous"] >= 0).sum()


def tracking(data):
    for number, target in (1, 0.92), (2, 0.945):
        (X, y, _), (new, truth, n_links) = film(data, number), film(data, 3 - number)
        model = ms.CandidateClassifier(capacity=2, verbose=False)

        def jaccard(found, truth=truth, n_links=n_links):
            return found @ truth / (n_links + found.sum() - found @ truth)

        def both(y, X=X, new=new, model=model):
            ours, seconds = timed(lambda: model.fit(X, y).predict(new))
            theirs = programmed(new, log_odds(X[y >= 0], y[y >= 0], new), 2)
            return jaccard(ours), jaccard(theirs), seconds

        draws = [np.random.default_rng(seed).permutation(X.node.unique()) for seed in range(10)]
        few = np.mean([both(np.where(X.node.isin(own[:100]), y, np.nan)) for own in draws], axis=0)
        ours, theirs, seconds = both(y)
        name = f"film {number} to {3 - number}"
        report(name, f"{ours:.3f}, the peer {theirs:.3f}", target, ours >= target)
        report("  seconds", f"{seconds:.1f}", 5, seconds <= 5)
        report("  from 100 cells", f"{few[0]:.3f}", f"above {few[1]:.3f}", few[0] > few[1])
        print(f"  calibration error {calibration_error(model.predict_proba(new)[:, 1], truth):.3f}")


def draw_tracks(data, path):
    """Of the middle of the second film, by a model of the first."""
    from matplotlib import collections, pyplot

    X, (new, truth, _) = film(data, 1), film(data, 2)
    is_link = ms.CandidateClassifier(capacity=2).fit(*X[:2]).predict(new) == 1
    cells, links = np.load(data / "learning/candidates/epidermis2.npz"), new[is_link]
    ends, is_right = cells["xy"][links[KEYS].to_numpy()], truth[is_link] == 1
    figure, axes = pyplot.subplots(figsize=(7, 4.2), layout="constrained")
    lines = collections.LineCollection(ends[is_right], array=cells["frame"][links.node][is_right])
    figure.colorbar(axes.add_collection(lines), label="frame", ticks=range(0, 20, 4))
    axes.add_collection(
        collections.LineCollection(ends[~is_right], color="red", label="wrong link")
    )
    mothers = ends[links.duplicated("candidate"), 1]
    axes.plot(*mothers.T, "ko", markersize=3, label="division")
    (left, low), (right, high) = np.quantile(cells["xy"], [[0.25, 0.33], [0.75, 0.67]], axis=0)[
        :, [0, 1], [0, 1]
    ]
    axes.set(xlim=(left, right), ylim=(low, high), xticks=[], yticks=[], aspect="equal")
    axes.legend(loc="upper right")
    figure.savefig(path, dpi=100)


def calibration_error(probabilities, truth):
    bins = (15 * probabilities).astype(int).clip(max=14)
    return np.abs(np.bincount(bins, probabilities - truth)).sum() / len(truth)


def products(data):
    """Ten Buy products for each of Abt's, by the likeness of their names; and each row's brand."""
    table = pd.read_csv(data / "learning/candidates/abtbuy.csv.xz").fillna({"description": ""})
    table["codes"] = table.name.str.lower().str.replace(r"[-/.]|\b[a-z]+\b(?!-)", "", regex=True)
    table["text"], is_abt = table.name + " " + table.description, (table.source == "abt").to_numpy()
    abt, buy, likeness = table[is_abt], table[~is_abt], {}
    for name, column, options in [
        ("letters", "name", {"analyzer": "char_wb", "ngram_range": (3, 3)}),
        ("words", "name", {}),
        ("text", "text", {}),
        ("codes", "codes", {"analyzer": "char_wb", "ngram_range": (3, 5)}),
    ]:
        rows = TfidfVectorizer(**options).fit_transform(table[column])
        likeness[name] = (rows[is_abt] @ rows[~is_abt].T).toarray()
    i = np.arange(len(abt)).repeat(10)
    j = np.argsort(-likeness["letters"], axis=1)[:, :10].ravel()
    X = pd.DataFrame({"node": i, "candidate": j} | {name: x[i, j] for name, x in likeness.items()})
    X["prices"] = np.abs(np.log(abt.price.to_numpy()[i] / buy.price.to_numpy()[j]))
    brands = pd.factorize(abt.name.str.split().str[0].str.lower())[0]
    return X, 1 * (abt.match.to_numpy()[i] == buy.id.to_numpy()[j]), brands[i]


def linkage(data):
    (X, y, brands), hits = products(data), np.zeros(2)
    for is_test in brands % 2 == 0, brands % 2 == 1:
        train, new = (X[~is_test], y[~is_test]), X[is_test]
        ours = ms.CandidateClassifier(verbose=False).fit(*train).predict(new)
        # As in an assignment, the peer gives a product a match wherever it can.
        hits += np.array([ours, programmed(new, log_odds(*train, new) + 30, 1)]) @ y[is_test]
    ours, theirs = 100 * hits / X.node.nunique()
    report("Abt-Buy, products matched", f"{ours:.1f}", f"{theirs:.1f}", ours >= theirs)


def arcs(words):
    """Each word with each other of its sentence, and with the root, which is word 0."""
    words = words.assign(at=words.groupby("sentence").cumcount() + 1, word=words.word.str.lower())
    for name, step in ("left", 1), ("right", -1):
        words[name] = words.groupby("sentence").upos.shift(step).fillna("END")
    roots = words[words["at"] == 1].assign(at=0, word="ROOT", upos="ROOT", left="", right="")
    rows = words.merge(pd.concat([roots, words]), on="sentence", suffixes=("", "_"))
    rows = rows[rows["at"] != rows.at_]
    X = pd.DataFrame(
        {"node": 21 * rows.sentence + rows["at"], "candidate": 21 * rows.sentence + rows.at_}
    )
    side, tags = np.where(rows.at_ < rows["at"], "<", ">"), rows.upos + " " + rows.upos_
    reach = side + (rows.at_ - rows["at"]).abs().clip(upper=6).astype(str)
    X["reach"], X["tags"], X["tags and reach"] = reach, tags + side, tags + reach
    X["word"], X["head word"] = rows.word + side + rows.upos_, rows.upos + side + rows.word_
    for own, other in np.ndindex(2, 2):
        near = rows[["left", "right"][own]] + " " + rows[["left_", "right_"][other]]
        X[f"context {own}{other}"] = tags + side + near
    return X.reset_index(drop=True), 1 * (rows["head"] == rows.at_).to_numpy()


def mutual(X):
    """Two words that would be each other's head."""
    keys = X[KEYS]
    return keys.merge(keys, left_on=KEYS, right_on=KEYS[::-1]).query("node_x < node_y")


def spanning_trees(X, scores):
    is_taken = np.zeros(len(X))
    for _, rows in X[KEYS].assign(weight=scores, row=X.index).groupby(X.node // 21):
        graph = nx.from_pandas_edgelist(rows, *KEYS[::-1], ["weight", "row"], nx.DiGraph)
        tree = nx.maximum_spanning_arborescence(graph, preserve_attrs=True)
        is_taken[[row for *_, row in tree.edges(data="row")]] = 1
    return is_taken


def heads(data):
    words = pd.read_csv(data / "learning/candidates/partut.csv.xz", keep_default_na=False)
    words["sentence"] = words.groupby(["split", "id"]).ngroup()
    words = words[words.groupby("sentence").word.transform("size") <= 20]
    (X, y), (new, truth) = arcs(words[words.split == "train"]), arcs(words[words.split != "train"])
    theirs, seconds = timed(lambda: spanning_trees(new, log_odds(X, y, new)) @ truth / truth.sum())
    model = ms.CandidateClassifier(capacity=None, optional=False, verbose=False)
    for name, (first, second) in ("", (None, None)), (", with pairs", (mutual(X), mutual(new))):
        ours, own = timed(lambda: model.fit(X, y, pairs=first).score(new, truth, pairs=second))  # noqa: B023
        target = f"{theirs:.1%} in {seconds:.0f} s"
        report(f"heads{name}", f"{ours:.1%} in {own:.0f} s", target, ours >= theirs)


if __name__ == "__main__":
    given = common.arguments(
        __doc__,
        only="tracking, linkage or heads; by default all",
        plot="a file for a picture of the tracks, in place of the figures",
    )
    if given.plot:
        draw_tracks(given.data, given.plot)
    for job in tracking, linkage, heads:
        if given.only in (None, job.__name__) and not given.plot:
            job(given.data)
