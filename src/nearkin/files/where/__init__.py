"""`--where`: `condition` is the way in, `syntax` splits the text, and `rewrite` checks each step.

Numbers are worked out by `arithmetic`.
"""

from nearkin.files.where.condition import Condition

__all__ = ["Condition"]
