"""How weights make scores."""

from maxsum._compat import old_names

__getattr__ = old_names(__name__)
