"""Images as samples, against the same pixels flattened by hand."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from stored import pickled

import maxsum as ms

FLAT, SOLID = [(4, 5), (5, 4), (1, 3), (3, 3)], [(2, 3, 4), (3, 2, 2), (1, 2, 3)]


def halves(shapes, repeats=4):
    """Noisy images whose right part has the label 1."""
    rng, shapes = np.random.default_rng(0), shapes * repeats
    Y = [(np.indices(shape)[-1] >= rng.integers(shape[-1])).astype(int) for shape in shapes]
    return [y[..., None] + rng.normal(scale=0.6, size=(*y.shape, 2)) for y in Y], Y


def by_hand(image, neighbours=None, contrast=False, **fields):
    graph, pixels = ms.Graph.grid(*image.shape[:-1], neighbours=neighbours), image.reshape(-1, 2)
    squares = np.array([((pixels[u] - pixels[v]) ** 2).sum() for u, v in graph.edges])
    on_edges = np.exp(-np.outer(squares / squares.mean(), [0, 0.5, 4])) if contrast else None
    return ms.Sample(pixels, edges=graph, edge_features=on_edges, **fields)


def ravelled(Y):
    return [np.ravel(y) for y in Y]


def assert_same(found, expected):
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


X, Y = halves(FLAT)


@pytest.mark.parametrize("contrast", [False, True])
@pytest.mark.parametrize(("shapes", "neighbours"), [(FLAT, None), (FLAT, 8), (SOLID, 6)])
def test_images_give_the_model_of_their_flat_pixels(shapes, neighbours, contrast):
    X, Y = halves(shapes)
    flat = [by_hand(x, neighbours, contrast) for x in X]
    expected = ms.MaxSumClassifier().fit(flat, ravelled(Y))
    found = ms.MaxSumClassifier(neighbours=neighbours, contrast=contrast).fit(X, Y)
    np.testing.assert_allclose(found.weights_, expected.weights_, atol=1e-6)
    assert [y.shape for y in found.predict(X)] == [y.shape for y in Y]
    assert_same(ravelled(found.predict(X)), expected.predict(flat))
    assert found.score(X, Y) == expected.score(flat, ravelled(Y)) > 0.85


def test_every_answer_has_the_shape_of_its_image():
    clf, images = ms.MaxSumClassifier().fit(X, Y), [X[0][:2, :3], X[2]]
    flat = list(map(by_hand, images))
    for ask in (clf.predict_marginals, clf.predict_max_marginals):
        assert [found.shape for found in ask(images)] == [(2, 3, 2), (1, 3, 2)]
        assert_same([found.reshape(-1, 2) for found in ask(images)], ask(flat))
    assert all(found.is_exact for found in clf.predict_marginals(images))
    assert_same([top[0][0] for top in clf.predict_top(images, 2)], clf.predict(images))
    assert_same([r.labels for r in clf.predict_results(images)], clf.predict(flat))
    odd = [np.ones((0, 3, 2)), np.ones((1, 1, 2)), X[0][0]]
    assert [y.shape for y in clf.predict(odd)] == [(0, 3), (1, 1), (5,)]


def test_validation_and_partial_fit_take_images():
    flat, labels = [by_hand(x, 8) for x in X], ravelled(Y)
    found = ms.MaxSumClassifier(neighbours=8).fit(X[:12], Y[:12], validation=(X[12:], Y[12:]))
    expected = ms.MaxSumClassifier().fit(
        flat[:12], labels[:12], validation=(flat[12:], labels[12:])
    )
    assert found.temperature_ == expected.temperature_ != 1
    for _ in range(2):
        assert_same(
            [found.partial_fit(X, Y).weights_], [expected.partial_fit(flat, labels).weights_]
        )


def test_images_stream_under_a_budget_and_resume(tmp_path):
    clf, path = ms.MaxSumClassifier(neighbours=8, contrast=True), tmp_path / "checkpoint"
    expected = clone(clf).fit(X, Y).weights_
    np.testing.assert_allclose(clf.fit(X, Y, memory="4MB", checkpoint=path).weights_, expected)
    np.testing.assert_allclose(clf.fit(X, Y, checkpoint=path, resume=True).weights_, expected)
    with pytest.raises(ms.InputError, match="neighbours=8, not 4"):
        clf.set_params(neighbours=4).fit(X, Y, checkpoint=path, resume=True)


def test_arrays_and_fixed_graphs_keep_their_meaning():
    X, Y = map(np.array, halves([(4, 5)], 12))
    grid, chains = ms.Graph.grid(4, 5), X.reshape(12, 20, 2)
    expected = ms.MaxSumClassifier(grid).fit(chains, Y.reshape(12, 20))
    for graph in ("chain", grid):
        assert_same([ms.MaxSumClassifier(graph).fit(X, Y).weights_], [expected.weights_])
    assert expected.predict(chains)[0].shape == (20,)
    chained = ms.MaxSumClassifier().fit(chains, Y.reshape(12, 20))
    assert chained.problems(chains)[0].graph == ms.Graph.chain(20)
    alone = ms.MaxSumClassifier(ms.Graph(20)).fit(X, Y)
    assert (alone.problems(X)[0].graph.n_edges, alone.predict(X)[0].shape) == (0, (4, 5))


@pytest.mark.parametrize("memory", [None, "4MB"])
def test_labels_may_be_nested_lists_flat_or_masked(memory):
    hidden = [np.ma.masked_where(np.indices(y.shape)[-1] == 1, y) for y in Y]
    forms = hidden, [y.tolist() for y in hidden], [y.ravel().tolist() for y in hidden]
    first, *others = (ms.MaxSumClassifier().fit(X, labels, memory=memory) for labels in forms)
    assert_same([other.weights_ for other in others], [first.weights_] * 2)
    pairs = [[[("part", a) for a in row] for row in y.tolist()] for y in Y]
    assert ms.MaxSumClassifier().fit(X, pairs, memory=memory).predict(X)[0][0, -1] == ("part", 1)


def test_a_samples_fields_may_have_the_images_shape():
    shaped, flat = [], []
    for x, y in zip(X, Y, strict=True):
        weight, allowed = 1 + y, np.stack([np.indices(y.shape)[-1] < y.shape[-1] - 1, y >= 0], -1)
        shaped.append(ms.Sample(x, node_weight=weight, allowed=allowed))
        flat.append(by_hand(x, node_weight=weight.ravel(), allowed=allowed.reshape(-1, 2)))
    found, expected = ms.MaxSumClassifier().fit(shaped, Y), ms.MaxSumClassifier()
    assert_same([found.weights_], [expected.fit(flat, ravelled(Y)).weights_])


def test_contrast_does_not_depend_on_the_type_or_scale_of_the_channels():
    images = [np.uint8(np.clip(100 + 50 * x, 0, 255)) for x in X] + [np.zeros((2, 2, 2), np.uint8)]
    clf = ms.MaxSumClassifier(contrast=True).fit(X, Y)
    found, expected = clf.problems(images), clf.problems([x / 255 for x in images])
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a.table(1), b.table(1))


def test_the_options_survive_copying(tmp_path):
    clf = ms.MaxSumClassifier(neighbours=8, contrast=True).fit(X, Y)
    clf.save(tmp_path / "model")
    for copy in ms.load(tmp_path / "model"), pickle.loads(pickle.dumps(clf)), clone(clf).fit(X, Y):
        assert (copy.neighbours, copy.contrast) == (8, True)
        assert_same(copy.predict_marginals(X), clf.predict_marginals(X))
        with pytest.raises(ms.InputError, match="put it in a list"):
            copy.predict(X[0])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_pickle_of_the_first_release_gets_the_defaults():
    old = clone(pickle.loads((pickled.FOLDER / "57a7f9b/dense.pickle").read_bytes()))
    assert (old.neighbours, old.contrast) == (None, False)


def test_metrics_and_scorers_take_images():
    predicted = ms.MaxSumClassifier().fit(X, Y).predict(X)
    assert ms.metrics.iou(Y, predicted) == ms.metrics.iou(ravelled(Y), ravelled(predicted))
    scores = cross_val_score(ms.MaxSumClassifier(), X, Y, cv=2, scoring=ms.metrics.iou_scorer)
    assert scores.min() > 0.6
    with pytest.raises(ms.InputError, match=r"sample 0: .* \(4, 5\), but those predicted \(5, 4\)"):
        ms.metrics.iou(Y[:1], predicted[1:2])


IMAGE, LABELS = X[0], Y[0]
HOLED = np.where(np.arange(40).reshape(4, 5, 2) == 15, np.inf, IMAGE)


@pytest.mark.parametrize("memory", [None, "4MB"])
@pytest.mark.parametrize(
    ("options", "x", "y", "message"),
    [
        ({}, IMAGE, LABELS.T, r"shape \(4, 5\), .* labels have shape \(5, 4\)"),
        ({}, IMAGE.transpose(2, 0, 1), LABELS, "channels last"),
        ({}, IMAGE, [[0, 1], [0]], "rows differ in length"),
        ({}, IMAGE, [0, 1], "20 nodes, but 2 labels"),
        ({}, IMAGE[..., 0], LABELS, r"grey image, pass x\[..., None\]"),
        ({}, IMAGE[None, None], LABELS, r"or a dense image of shape \(H, W, C\)"),
        ({}, ms.Sample(IMAGE, node_weight=LABELS.T), LABELS, "node weights have shape"),
        ({}, ms.Sample(IMAGE, allowed=np.ones((5, 4, 2), bool)), LABELS, "allowed must have"),
        ({}, (IMAGE, ms.Graph.grid(5, 4)), LABELS, r"the grid of \(5, 4\)"),
        ({"graph": ms.Graph.grid(4, 5)}, X[1], Y[1], r"the grid of \(4, 5\)"),
        ({"graph": ms.Graph.grid(4, 5)}, X[2], Y[2], "3 nodes, but its graph has 20"),
        ({"neighbours": 8}, IMAGE[None], LABELS[None], r"one of \[6\]"),
        ({"neighbours": 8}, (IMAGE, [(0, 1)]), LABELS, "edges of its own"),
        ({"neighbours": 4}, IMAGE[0], LABELS[0], "neighbours needs images"),
        ({"contrast": True}, sparse.csr_array(IMAGE[0]), LABELS[0], "contrast needs images"),
        ({"contrast": True}, HOLED, LABELS, r"channel 1 of pixel \(1, 2\)"),
        ({"contrast": True}, ms.Sample(IMAGE, edge_features=[0] * 31), LABELS, "some of its own"),
    ],
)
def test_a_bad_image_is_named(options, x, y, message, memory):
    with pytest.raises(ms.InputError, match=f"sample 1: .*{message}"):
        ms.MaxSumClassifier(**options).fit([IMAGE, x], [LABELS, y], memory=memory)


@pytest.mark.parametrize(
    "options",
    [
        {"neighbours": 5},
        {"neighbours": "8"},
        {"neighbours": 8, "graph": ms.Graph.grid(4, 5)},
        {"contrast": "yes"},
        {"contrast": True, "table_per_edge": True},
        {"contrast": True, "graph": "unknown"},
    ],
    ids=str,
)
def test_options_that_cannot_work_are_refused(options):
    with pytest.raises(ms.InputError, match=f"^{next(iter(options))}"):
        ms.MaxSumClassifier(**options).fit([IMAGE], [LABELS])
