"""Lists the packages. The rest of the configuration is in pyproject.toml.

The folder `kernels` installs as `fastml.kernels`. Setuptools' own discovery would find it only
through the link `fastml/kernels`, which a source archive or a checkout on Windows lacks.
"""

from setuptools import find_packages, setup

python_layer = find_packages(include=["fastml", "fastml.*"], exclude=["fastml.kernels*"])
kernels = find_packages(include=["kernels", "kernels.*"])
setup(packages=[*python_layer, *(f"fastml.{name}" for name in kernels)])
