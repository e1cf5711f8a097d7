"""What the estimator asks of a learner."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

from maxsum.core.arrays import Floats
from maxsum.core.system.seeds import Seed
from maxsum.learning.batch.batch import SparseRows
from maxsum.learning.batch.examples import Examples
from maxsum.learning.batch.shard_group import ShardGroup
from maxsum.learning.batch.storage import IN_MEMORY, Store
from maxsum.learning.optim.adagrad import AdaGrad
from maxsum.learning.optim.centring import Centring
from maxsum.learning.optim.preconditioning import Preconditioner, precondition
from maxsum.learning.optim.rprop import Rprop
from maxsum.learning.optim.supermodular import NO_CONSTRAINTS, supermodular_constraints

TOL = 0.02
NOT_LEVEL = "The objective has not levelled off: raise max_epochs, or raise tol to stop sooner."
Record = dict[str, float]
Ending = Literal[
    "converged", "early_stopping", "stalled", "max_epochs", "time_limit", "interrupted"
]
# Arrays, generators, and dataclasses of arrays and numbers. A checkpoint is restored into them.
State = dict[str, Any]


@dataclass(frozen=True)
class LearnerSettings:
    """The estimator's options that learners read, checked."""

    name: str
    supermodular: bool
    alpha: float | None
    l1: float
    unary_penalty: float | None
    pairwise_penalty: float | None
    smoothing: float | None
    tol: float | None
    gap_tol: float | None
    ste_solver: str
    average: bool
    work_limit: float | None
    n_threads: int
    random_state: Seed
    is_assignment: bool = False  # not an option: see `Choice`


class PartialFitState(NamedTuple):
    """What `partial_fit` carries from one call to the next. A model file does not hold it."""

    learner: str
    adagrad: AdaGrad
    n_seen: float
    centring: Centring | None
    penalties: Rprop | None = None


@dataclass(frozen=True)
class Setup:
    """What a learner is made from. It takes over the shards."""

    shards: ShardGroup[Examples]
    settings: LearnerSettings
    start: AdaGrad  # zero, an earlier model's weights, or all the state of `earlier`
    size: float  # the total of the sample weights
    n_tables: int  # how many of the groups, at the end, are tables
    store: Store = IN_MEMORY
    is_partial: bool = False
    earlier: PartialFitState | None = None
    basis: Floats | None = None  # of a checkpoint that is being resumed
    ready: Preconditioner | None = None  # if the shards are in its basis already
    penalties: Sequence[float] = ()  # where the constraints' learned ones start
    split: Literal["never", "now", "later"] = "never"  # when to tell hidden states apart
    is_per_chain: bool = False  # see `Choice`, as for the next three
    hops: int = 0
    coupling: float | None = None
    follows_trial: bool = False
    has_node_model: bool = False  # whether the node scores come from a fitted classifier

    @property
    def n_seen(self) -> float:
        """`size`, with that of the earlier calls of `partial_fit`."""
        return self.size + (self.earlier.n_seen if self.earlier else 0.0)

    def constraints(self) -> SparseRows:
        """The inequalities that the weights must keep."""
        is_wanted = self.settings.supermodular
        return supermodular_constraints(self.shards) if is_wanted else NO_CONSTRAINTS

    def precondition(self) -> Preconditioner:
        """Put the examples, and the weights of a warm start, in a basis that suits descent."""
        found = self.ready or precondition(
            self.shards,
            self.settings.alpha,
            self.n_seen,
            self.store,
            is_robust=not self.is_partial,
            may_whiten=not (self.is_partial or self.settings.l1),
            centring=self.earlier.centring if self.earlier else None,
            basis=self.basis,
            hops=self.hops,
        )
        if self.is_warm:
            found.learned_weights(self.start.w)
        factors = self.settings.unary_penalty, self.settings.pairwise_penalty
        return found.scaled(self.n_tables, *(1.0 if x is None else x for x in factors))

    @property
    def is_warm(self) -> bool:
        """Whether it starts from a model's weights, without the optimiser's state."""
        return self.earlier is None and bool(self.start.w.any())


class Footprint(NamedTuple):
    """What a learner keeps, for the estimate of a fit's memory."""

    extra_weights: int = 0  # copies of the weights, beyond the few that all learners have
    phi: int = 0  # copies of every example's φ
    cyclic_phi: int = 0  # and of the φ of examples with cycles


class Learner(ABC):
    """A learner runs one epoch at a time, and has a usable model at every moment.

    It holds the weights and decides when to stop. The passes over the examples, and φ, belong to
    an object of its own in each shard. Its class says what it supports, and nothing else in the
    pipeline asks for its name.
    """

    # Whether it minimises a loss, to which costs and unlabelled nodes mean something.
    has_loss: ClassVar[bool] = False
    adapts: ClassVar[bool] = False  # whether `tuning` may choose its settings
    has_hidden: ClassVar[bool] = False  # whether it takes hidden states and sets of labels
    has_factors: ClassVar[bool] = True  # whether constraints take part in its training
    has_l1: ClassVar[bool] = False
    has_partial_fit: ClassVar[bool] = False
    keeps_supermodular: ClassVar[bool] = True
    why_no_cluster: ClassVar[str | None] = None
    has_gap: ClassVar[bool] = False  # whether it can stop at `gap_tol`
    # Whether the best temperature of a fit to some of the samples also suits a fit to all.
    has_steady_scale: ClassVar[bool] = True
    footprint: ClassVar[Footprint] = Footprint()

    ending: Ending | None = None  # set by `epochs` if it stops by itself
    default_epochs: int
    smoothing: float | None = None  # the mean temperature of its chains, if it has one
    advice: ClassVar[str]  # what to tell the user if it does not converge
    reads: ClassVar[tuple[str, ...]] = ()  # the figures of earlier epochs that `epochs` looks at

    @abstractmethod
    def __init__(self, setup: Setup) -> None: ...

    @classmethod
    def variant(cls, settings: LearnerSettings) -> "type[Learner]":
        """The class that these settings call for."""
        return cls

    @classmethod
    def usual_temperature(cls, settings: LearnerSettings) -> float | None:
        """Of the probabilities, before calibration. `None` if no loss sets the scores' scale."""
        return None

    @abstractmethod
    def epochs(self, history: list[Record]) -> Iterator[Record]:
        """Learn, yielding the figures of each pass. The caller adds them to `history`."""

    @abstractmethod
    def weights(self) -> Floats:
        """The model so far."""

    @abstractmethod
    def state(self) -> State:
        """All that changes from one epoch to the next, the history and the shards aside."""

    def penalties(self) -> list[float]:
        """Of the constraints that learn theirs."""
        return []

    def phi(self) -> list[Floats] | None:
        """The φ of each example in the first shard, if they are certificates of this learner."""
        return None

    def partial_fit_state(self) -> PartialFitState | None:
        """Where the next call of `partial_fit` can go on from."""
        return None
