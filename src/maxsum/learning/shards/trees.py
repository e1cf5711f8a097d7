"""Boosted trees in place of linear scores, on one large graph whose nodes have a few numbers."""

from maxsum.core.arrays import is_sparse
from maxsum.learning.features.default_models import boosted_trees, logistic, standardising
from maxsum.learning.features.matrices import Columns
from maxsum.learning.features.stacking import NodeScores
from maxsum.learning.features.transformed import Transformed
from maxsum.learning.parametrisation.linear import Factored
from maxsum.learning.parametrisation.stacked import is_network, stacked
from maxsum.learning.shards.reading import ReadingPlan
from maxsum.learning.shards.source import Source
from maxsum.learning.tuning.regularity import is_regular

# Trees gain little from fewer labels, and their cost grows with classes times features.
_FEWEST_LABELS, _MOST_WEIGHTS = 1000, 1000


def suits_trees(source: Source, plan: ReadingPlan) -> bool:
    """`source` has one sample. Grids are left out, since they gain more from joint training."""
    if type(plan.base) is not Factored:
        return False
    _, samples, labels = source.opening()
    truth = plan.classes.encode(labels)
    if (truth >= 0).sum() < _FEWEST_LABELS or not is_network(samples, truth):
        return False
    return not is_regular(samples.graphs[0].edges.ravel())


def why_not_these_features(source: Source, plan: ReadingPlan) -> str | None:
    assert isinstance(plan.base, Factored)
    encoder, features = plan.base.encoder, source.opening()[1].features[0]
    if not isinstance(encoder, Columns) or isinstance(encoder, Transformed) or is_sparse(features):
        return "they need dense columns of numbers"
    is_narrow = 0 < encoder.width * plan.base.k <= _MOST_WEIGHTS
    return None if is_narrow else f"features times classes must be from 1 to {_MOST_WEIGHTS:,}"


def with_trees_if_better(source: Source, plan: ReadingPlan) -> ReadingPlan:
    """They must clearly beat logistic regression at held-out nodes."""
    form, (_, samples, labels) = plan.base, source.opening()
    assert isinstance(form, Factored)
    form.own_rows(samples)  # which refuses a bad number by its place
    reader = Columns.like(samples.features[0])
    samples = samples._replace(features=[reader.checked(samples.features[0])])
    linear, trees = logistic(standardising()), boosted_trees(reader.width)
    truth = plan.classes.encode(labels)
    found = stacked(form, [linear, trees], samples, truth, plan.classes, source.importance)
    assert isinstance(found.encoder, NodeScores)
    found.encoder.read_frames_by(reader.columns)
    return plan._replace(base=found) if type(found.encoder.model) is type(trees) else plan
