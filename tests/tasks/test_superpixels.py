import numpy as np

import maxsum as ms


def test_areas_boundaries_means_and_pixels():
    regions = ms.Superpixels([[7, 7, 3], [7, 9, 3], [9, 9, 9]])
    assert (regions.regions.tolist(), regions.areas.tolist()) == ([3, 7, 9], [2, 3, 4])
    edges = dict(
        zip(map(tuple, regions.graph.edges.tolist()), regions.boundary_lengths, strict=True)
    )
    assert edges == {(1, 0): 1, (1, 2): 3, (0, 2): 2}
    assert regions.means(np.arange(9).reshape(3, 3)).tolist() == [3.5, 4 / 3, 6.25]
    assert regions.means(np.ones((3, 3, 2))).shape == (3, 2)
    assert regions.to_pixels(list("abc"))[1].tolist() == ["b", "c", "a"]


def test_renumbering_the_regions_changes_no_prediction():
    rng = np.random.default_rng(0)
    segments = np.kron(np.arange(16).reshape(4, 4), np.ones((3, 3), int))
    images = rng.normal(size=(20, 12, 12, 2))

    def sample(regions, image):
        return ms.Sample(
            regions.means(image),
            edges=regions.graph,
            edge_features=regions.boundary_lengths[:, None],
        )

    plain, shuffled = ms.Superpixels(segments), ms.Superpixels(rng.permutation(99)[segments])
    labels = np.sort(rng.integers(3, size=(20, 16)))
    classifier = ms.MaxSumClassifier().fit([sample(plain, image) for image in images], labels)
    for image in images:
        first, second = (
            r.to_pixels(classifier.predict([sample(r, image)])[0]) for r in (plain, shuffled)
        )
        assert (first == second).all()
