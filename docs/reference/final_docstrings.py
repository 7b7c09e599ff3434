"""Gives the API reference each docstring as `help` shows it.

mkdocstrings reads the source without running it, and reads a docstring's types as Python. This
extension makes up for both.
"""

import inspect
import re

import griffe


class FinalDocstrings(griffe.Extension):
    """Complete and parse each docstring as it is found."""

    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        """Handle one module, class, function or attribute."""
        docstring = obj.docstring
        if docstring is None:
            return
        # The decorator `documented` fills in each {section} when its module is imported.
        if re.search(r"^\s*\{\w+\}", docstring.value, re.MULTILINE):
            docstring.value = inspect.getdoc(griffe.dynamic_import(obj.path))
        # Parsed apart from its object, "array-like" does not turn into a subtraction, and
        # parameters that share a description do not all get the first one's default.
        docstring.parsed = griffe.Docstring(docstring.value).parse("numpy", warnings=False)
