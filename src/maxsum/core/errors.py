"""What maxsum raises and warns."""


class InputError(ValueError):
    """An argument or a file is not usable. The message names the cause and the place."""


class NoLabellingError(RuntimeError):
    """A prediction was asked for, and no allowed labelling was found."""


class UnprovedWarning(UserWarning):
    """A prediction is the best labelling found, but was not proved optimal."""


class UnseenInputWarning(UserWarning):
    """A discrete input never occurred in training, so the model knows nothing about it."""
