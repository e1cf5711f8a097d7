"""Calibrating where most labels lie in one connected part, which cannot be held out whole."""

from collections.abc import Callable
from typing import Any

import numpy as np

from maxsum.core.arrays import Floats
from maxsum.core.errors import InputError
from maxsum.core.system.metering import LimitReached
from maxsum.learning.learners.deadline import NO_DEADLINE
from maxsum.learning.model import Model
from maxsum.learning.training import Job
from maxsum.learning.tuning.folds import FEWEST_LABELS
from maxsum.learning.tuning.temperatures import HeldOut, fit_temperatures

Labels = list[list[Any]]  # as `CandidateSamples.truth` gives them

# Without a sample that has this share of the labels, a trial would be unlike the whole fit.
_DOMINANT_SHARE = 1 / 3
# With so many labels for each weight, a fit does about as well on new labels as on its own. The
# node model's scores are cross-fitted in any case.
_LABELS_PER_WEIGHT = 15
_HIDDEN_SHARE = 1 / 3
_FITTING_SHARE = 0.75  # of `time_limit`


def has_dominant_part(truth: Labels) -> bool:
    counts = _counts(truth)
    return sum(counts) >= FEWEST_LABELS and max(counts) > _DOMINANT_SHARE * sum(counts)


def calibrated_by_nodes(
    learned: Callable[[Job, Labels], Model],
    held_out: Callable[[Labels, Floats], HeldOut],
    truth: Labels,
    job: Job,
) -> Model:
    """The model of all the labels. If it could overfit them, a trial hides some from itself."""
    job, deadline = job._replace(calibrates=False), job.deadline or NO_DEADLINE
    model = judged = learned(job._replace(deadline=deadline.share(_FITTING_SHARE)), truth)
    if "calibration" in model.notes["skipped"] or model.ending == "interrupted":
        return model
    try:
        if sum(_counts(truth)) < _LABELS_PER_WEIGHT * len(model.weights):
            seen, truth = _split(truth)
            judged = learned(job, seen)
        held = held_out(truth, judged.weights)
        return model.at(fit_temperatures([held], model.temperature, deadline))
    except KeyboardInterrupt:
        why_not = "Ctrl-C"
    except (LimitReached, InputError) as error:
        why_not = "time_limit" if deadline.seconds_left <= 0 else str(error)
    model.notes["skipped"]["calibration"] = why_not
    return model


def _counts(truth: Labels) -> list[int]:
    return [sum(isinstance(label, int) for label in own) for own in truth]


def _split(truth: Labels) -> tuple[Labels, Labels]:
    """The labels that a trial sees, and those that it is judged on."""
    rng, seen, hidden = np.random.default_rng(0), [], []
    for own in truth:
        is_hidden = rng.random(len(own)) < _HIDDEN_SHARE
        seen.append([None if hides else x for x, hides in zip(own, is_hidden, strict=True)])
        hidden.append([x if hides else None for x, hides in zip(own, is_hidden, strict=True)])
    return seen, hidden
