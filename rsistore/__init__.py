"""A content-addressed experiment store and referee for LLM agent harnesses.

Only the names in `__all__` are public. Every submodule is internal and may change.
"""

from rsistore.errors import BadInput, Damaged, Refused, RsisError, Stopped
from rsistore.version import __version__

__all__ = ["BadInput", "Damaged", "Refused", "RsisError", "Stopped", "__version__"]
