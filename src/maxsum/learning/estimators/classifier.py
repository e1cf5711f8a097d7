"""The estimator: its options, and fitting."""

from collections.abc import Iterable
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from maxsum._compat import classifier_state
from maxsum.learning.estimators.parameters import DEFAULTS
from maxsum.learning.estimators.predictor import Predictor
from maxsum.learning.features.stacking import NodeScores
from maxsum.learning.options import parse_options
from maxsum.learning.training import Job, learn


class MaxSumClassifier(Predictor, BaseEstimator):  # type: ignore[misc]
    """Labels all the nodes of a graph at once, by maximising learned node and edge scores.

    `X` is a list of samples. Each is a `Sample`, its node features alone, a tuple
    `(features, edges[, edge_features])`, or a `JointFeatures`. `y` is a list of label sequences,
    in which `None` means unlabelled, and a set "one of these". Features may also be an image, of
    shape (H, W, C) or (D, H, W, C). Its labels and predictions then have the shape (H, W) or
    (D, H, W). `X` and `y` may be any sequences, such as ones that load their items on demand, or
    with `client`, Dask collections.

    Args:
        graph: "chain", "complete" or a `Graph`, for the samples that bring no edges. With
            "unknown" the graph is learned, and a sample's own edges are added to it. For an
            image, its grid takes the place of the chain.
        learner: "margin" is a structured SVM on the LP relaxation: it minimises α/2 ‖w‖² + the
            mean of a bound on the Hamming hinge loss, and suits noisy data. "ste" (strictly
            trivial equivalent) seeks weights under which a reparametrisation φ proves each true
            labelling the only best. Neither runs inference. "perceptron" is the structured
            perceptron, which calls `solve`. "pseudolikelihood" predicts each label from the true
            labels of its neighbours.
        candidates: The edges among which graph="unknown" chooses. By default, all pairs.
        sparsity: Scales the penalty on each candidate. At 1, an edge has to stand out from chance.
        neighbours: Of a pixel in an image's grid: 4 (the default) or 8, and 6 in a volume.
        contrast: Give each edge of an image the features exp(−β d² / mean d²) for β = 0, ½ and 4,
            where d is the distance between its ends' channels, and the mean is over the image.
        unary: "linear" in the features, a "table" q(x, y) of discrete inputs, or a
            "table_per_node"; "auto" picks one of the first two, or on one large graph boosted
            trees, if held-out nodes clearly favour them. "window" and "window+spelling" make
            word-window features from raw tokens.
        transformer: A scikit-learn transformer to fit and apply to the node features.
        node_model: A scikit-learn classifier that scores each node from its features. It is
            cross-fitted, so that the edges learn from honest scores, unless it is a
            `FrozenEstimator`. Of a list, the first is used unless held-out labels favour another.
        fit_intercept: Add a constant feature at every node. Tables of inputs need none.
        min_count: Ignore node features that occur at fewer training nodes than this.
        seen_pairs_only: Keep weights only for the feature-label pairs seen in training.
        pairwise: Learn "full" or "symmetric" tables, or only the weight of `Potts()` (also
            "potts"), `TruncatedLinear(limit=...)` or `TruncatedQuadratic(limit=...)`, whose
            distances follow the order of `classes`. "auto" gives full tables, which "margin"
            holds to the Potts or symmetric form unless the labels support more.
        table_per_edge: Learn a table for each edge of the graph that all samples share.
        symmetric_edge_features: The edge features, by column or name, that stay the same when
            an edge is reversed.
        antisymmetric_edge_features: Those that change their sign.
        supermodular: Keep the tables supermodular in the order of `classes`, so that
            prediction is one minimum cut.
        forbidden: Pairs of labels that no edge may have, or a tagging scheme: "bio", "bioes",
            "bilou", "bmes" or "iob1", in any case, or by another usual name such as "IOB2".
        repair_tags: Rewrite the training labels that break that scheme, and warn how many. The
            chunks stay those that `maxsum.metrics.spans` finds.
        constraints: Factors such as `Count` and `AllDifferent`, in the labels of `classes`. They
            hold for every sample, in training and in prediction. With `penalty="learn"`, "margin"
            learns what a violation costs.
        classes: The labels, in order. By default, those of `y`, sorted.
        ignore_label: A number or a string in `y` that means unlabelled, as `None` does. Usual
            marks, such as 255, -100 and -1 beside 0, 1 and 2, are an error unless they are named
            here or in `classes`.
        hidden_states: How many states each class has: one number, one for each class, or
            `{label: number}`. Weights are learned for the states, and predictions are classes.
        class_weight: `{label: cost}` of a mistake at a node with that label, or "balanced"; or
            "f1", for margins that suit F1 on all labels but the commonest.
            With `None`, "margin" may give rare labels wider margins; `{}` keeps them all at 1.
        alpha: The L2 penalty α of "margin" and "pseudolikelihood". `None` sets one for each
            feature from its size and the number of samples, so that rescaling a feature changes
            nothing. A number states the objective, so the fit then chooses no form or margins.
        l1: Adds this times the sum of the node weights' sizes to the summed loss of "margin", as
            CRFsuite's c1 does. `fit` then keeps only the weights that are not 0.
        unary_penalty: A factor on the penalty of the node weights. With `None`, "margin" chooses
            it on held-out samples if the data is scarce, and otherwise it is 1.
        pairwise_penalty: The same for the tables. It starts from how dependent the labels are.
        smoothing: The temperature at which "margin" softens each max, in units of one mistake.
            It is shared among the chains that meet at a node. `None` is 0.3, or less with over
            32 labels.
        tol: "margin" stops once its objective per node has moved by less than this over the
            last third of its epochs. It also decides when "pseudolikelihood" has levelled off.
            `None` is 0.02, which "margin" lowers to 0.01 on large data, and further on cycles.
        gap_tol: If set, "margin" stops instead at this relative duality gap.
        patience: With a validation set, stop after this many epochs without a better score.
        ste_solver: How "ste" solves its inequalities: "lbfgs", or the far slower "perceptron" of
            Franc and Savchynskyy.
        average: Whether "perceptron" returns the average of its iterates.
        max_epochs: The most passes over the examples. `None` suits the learner and the data.
        time_limit: Seconds for the whole of `fit`, compiling aside. It then keeps the best model
            so far.
        warm_start: Make `fit` start from the current weights.
        work_limit: As in `solve`, for each sample in prediction and in "perceptron". `None`
            gives a search about 30 ms, or more on a large graph.
        n_jobs: Threads, or -1 for all the cores that the process may use. They change the time,
            never the result.
        random_state: Seeds the order in which examples are visited.
        verbose: Show a progress bar if standard error is a terminal.

    Attributes:
        phi_: After "ste", each example's reparametrisation φ. It is not saved, nor kept from a
            fit with `memory` or `client`.
    """

    def partial_fit(
        self,
        X: Any,
        y: Any,
        *,
        classes: Iterable[Any] | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """One epoch on samples `X`, labelled `y`. They may bring new features, but no new labels.

        It is for the learners "margin" and "perceptron".

        Args:
            classes: All the labels. Give them in the first call if its samples lack some.
            sample_weight: A factor on each sample's loss.
        """
        own, changes = self._options(), dict[str, Any](max_epochs=1, gap_tol=None)
        if classes is not None and not self.__sklearn_is_fitted__():
            changes["classes"] = list(classes)
        options = parse_options({**own.given, **changes})
        self._keep(*learn(X, y, sample_weight, options, Job(vars(self).get("_model"), True)))
        self._model.notes["shape"] = own.shape
        if self.stop_reason_ == "interrupted":
            raise KeyboardInterrupt  # Ctrl-C should stop the caller's loop over batches
        return self

    @property
    def node_model_(self) -> Any:
        """The fitted `node_model`, or of a list the one that was chosen."""
        if not isinstance(encoder := self._factored.encoder, NodeScores):
            raise AttributeError("only a model with a node_model has node_model_")
        return encoder.model

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Options that the pickle predates take their defaults."""
        super().__setstate__({**DEFAULTS, **classifier_state(state)})


MaxSumClassifier.__module__ = "maxsum"  # so that pickles use the public name
