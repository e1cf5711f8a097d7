"""A Griffe extension that keeps private names and empty types out of the reference's signatures."""

import griffe

_DEFAULTS = {"_POTTS": "Potts()", "_MayBeDeferred()": "None"}
_TYPES = {"Any": None, "_Graphs": "Graph | Literal['chain'] | Sequence[Graph] | None"}


class PublicSignatures(griffe.Extension):
    def on_function(self, *, func, **_):
        for parameter in func.parameters:
            parameter.default = _DEFAULTS.get(str(parameter.default), parameter.default)
            parameter.annotation = _TYPES.get(str(parameter.annotation), parameter.annotation)
