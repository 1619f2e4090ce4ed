"""Sphinx settings. From the repository root: ``sphinx-build -W -c docs . build/manual``."""

from importlib.metadata import version as installed_version

from numpy.typing import ArrayLike
from sphinx.util.typing import stringify_annotation

from qiskit_qrc._typing import ComplexArray, RealArray
from qiskit_qrc.hamiltonians.convert import OperatorLike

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
autodoc_typehints = "description"
autodoc_member_order = "bysource"
napoleon_use_ivar = True

#: Python expands an alias into its definition, which for these fills several lines. api.rst
#: explains the names. An alias comes before those that it contains.
TYPE_ALIASES = {
    "OperatorLike": OperatorLike,
    "ArrayLike": ArrayLike,
    "RealArray": RealArray,
    "ComplexArray": ComplexArray,
}


def shorten_types(app, domain, kind, content):
    """Put the names of the aliases back into the argument types that autodoc has recorded."""
    for name, alias in TYPE_ALIASES.items():
        expanded = stringify_annotation(alias, "smart")
        for types in app.env.current_document.autodoc_annotations.values():
            types.update({key: text.replace(expanded, name) for key, text in types.items()})


def skip_routing_methods(app, what, name, member, skipped, options):
    """Leave out the metadata-routing methods that scikit-learn adds to every estimator."""
    return skipped or (name.startswith("set_") and name.endswith("_request"))


def setup(app):
    app.connect("autodoc-skip-member", skip_routing_methods)
    # autodoc writes the types into the page at the default priority, 500.
    app.connect("object-description-transform", shorten_types, priority=400)
