"""The interactive part that a recipe may add to the report."""

from dataclasses import dataclass

from markupsafe import Markup


@dataclass(frozen=True)
class Explorer:
    html: Markup
    script: Markup
    """JavaScript for the end of the page. Models with the same script share one copy."""
