# The manual's site, in the format of MkDocs. To build it: zensical build --clean --strict -f .mkdocs.yml
site_name: fastml
site_description: Fast, exact k-nearest neighbours and boosting on the CPU
docs_dir: docs
site_dir: build/site
use_directory_urls: false  # so that the pages also work when they are opened from disk

theme:
  font: false  # which would be fetched from another site
  features: [navigation.sections, navigation.footer]

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            extensions: [docs/reference/final_docstrings.py]
            filters: ["!^_", "!_$"]  # a class's docstring lists its fitted attributes
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - Start: index.md
  - Examples:
      - examples/frame.md
      - examples/embeddings.md
      - examples/study.md
  - Models:
      - neighbors.md
      - approximate.md
      - boosting.md
      - recipes.md
      - migrating.md
  - Diagnosis:
      - bias-variance.md
      - augmentation.md
      - dimensionality.md
  - Production:
      - command-line.md
      - saving.md
      - export.md
      - dask.md
      - backend.md
      - deployment.md
  - API reference:
      - reference/neighbors.md
      - reference/boosting.md
      - reference/diagnosis.md
      - reference/production.md
      - reference/kernels.md
  - Project:
      - performance.md
      - changelog.md
      - contributing.md
      - design.md
