"""Sphinx settings. From the repository root: ``sphinx-build -W -c docs . build/manual``."""

from importlib.metadata import version as installed_version

project = "qiskit-qrc"
author = "The qiskit-qrc authors"
copyright = author
release = installed_version("qiskit-qrc")

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "docs/index"
include_patterns = ["docs/*.md", "docs/*.rst", "notebooks/*.ipynb", "CHANGELOG.md"]
html_theme = "furo"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_timeout = 600

autodoc_default_options = {"members": True, "imported-members": True}
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_use_ivar = True


def setup(app):
    """Leave out the metadata-routing methods that scikit-learn adds to every estimator."""

    def skip(app, what, name, member, skipped, options):
        return skipped or (name.startswith("set_") and name.endswith("_request"))

    app.connect("autodoc-skip-member", skip)
