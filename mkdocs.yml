site_name: clusterwise
theme:
  name: readthedocs
  highlightjs: false
exclude_docs: "*.py"
use_directory_urls: false
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: { warnings: false }
            docstring_section_style: list
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_source: false
            filters: ["!^_"]
nav:
  - index.md
  - tutorial.md
  - Worked analyses: [tariff.md, churn.md, growth.md, surveys.md]
  - Methods: [auto.md, effects.md, cplr.md, clusterwise.md, latent.md, flexmix.md, curves.md, intervals.md, blocks.md, clustering.md]
  - Using it: [command-line.md, files.md, tables.md, estimators.md, report.md, evaluate.md, export.md, large-tables.md]
  - Reference: [api.md, algorithms.md, model-file.md, limits.md, benchmarks.md, comparison.md]
