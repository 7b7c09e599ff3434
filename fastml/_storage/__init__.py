"""Saves models to files that hold no code, and loads them again. docs/saving.md gives the format.

- `files` has `save` and `load`, which write and read the ZIP file. `arrays` does its npy members.
- `encoder` turns a model into JSON values and arrays, and `decoder` turns those back into a model.
- `index` says what is stored of a `kernels.Index`.
- `catalog` lists the classes that a file may name.
- `parts` says how each of scikit-learn's estimators is stored, with the help of `transformers`.
"""
