"""Sphinx settings. `make docs` builds the manual, and the API reference from the docstrings."""

import nearkin

project = "nearkin"
release = nearkin.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False

# Headings get GitHub's anchors, so one link works in both places, and a stale one fails the build.
myst_heading_anchors = 3

# Docstrings put code in single backticks, and give the types in their own words.
default_role = "code"
autodoc_typehints = "none"
autodoc_default_options = {"members": "", "inherited-members": True}
autodoc_inherit_docstrings = False
napoleon_google_docstring = False
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_param = False
napoleon_use_rtype = False
strip_signature_backslash = True  # or names lose a trailing underscore


def skip_foreign_member(app, what, name, member, skip, options):
    """Leave out what scikit-learn or Python wrote, and class attributes, which are parameters' defaults."""
    function = getattr(member, "fget", None) or getattr(member, "func", None) or member
    is_ours = callable(function) and (getattr(function, "__module__", None) or "").startswith("nearkin")
    return skip or not is_ours


def setup(app):
    app.connect("autodoc-skip-member", skip_foreign_member)
