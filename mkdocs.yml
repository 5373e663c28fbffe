site_name: bbfdask
site_description: Speaker-verification experiments with Boosted Binary Features, on Dask
strict: true
use_directory_urls: false  # so that the site also opens from a folder
theme:
  name: readthedocs
  highlightjs: false  # which would be fetched from elsewhere
exclude_docs: templates/
extra_css: [site.css]
validation: {omitted_files: warn, anchors: warn, unrecognized_links: warn}
markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}
plugins:
  - search
  - mkdocstrings:
      custom_templates: docs/templates
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            show_signature_annotations: true
            separate_signature: true
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            members_order: source
nav:
  - Home: index.md
  - Recognize people:
      - Compare recordings and share systems: models.md
      - Enrol, verify and identify: speakers.md
      - Search, sort and check archives: archives.md
      - The built-in system: builtin.md
  - Run experiments:
      - A first experiment: start.md
      - Bring a corpus: corpora.md
      - Bring lists and scores: lists.md
      - Read the results: evaluation.md
      - Make a paper's table: studies.md
      - Use a cluster: clusters.md
      - Use Python: python.md
      - Add your own system: extending.md
  - How it works:
      - Choosing a system: systems.md
      - Boosted Binary Features: bbf.md
      - Speech recognizers: recognizers.md
      - Real recordings: conditions.md
      - Architecture: architecture.md
  - Measurements:
      - Figures: figures.md
      - The thesis's studies: thesis.md
  - Reference:
      - Glossary: glossary.md
      - Settings: settings.md
      - Python names: reference.md
      - Audio formats: audio.md
      - The workspace: workspace.md
