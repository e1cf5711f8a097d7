site_name: maxsum
site_description: Max-sum classifiers that learn on any graph without inference
theme:
  name: readthedocs
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Start: index.md
  - The method: method.md
  - Choosing a learner and a solver: choosing.md
  - Coming from pystruct, CRFsuite or gco: porting.md
  - Tasks:
      - Sequences: sequences.md
      - Tagging from files: tagging.md
      - Images: images.md
      - Learning rules: rules.md
      - Sudoku: sudoku.md
      - PyTorch: pytorch.md
      - Clusters: clusters.md
  - Look-up:
      - Solving: solving.md
      - Learning: learning.md
      - File formats: formats.md
      - Input and its limits: limits.md
      - Reference: reference.md
      - Benchmarks: benchmarks.md
      - Architecture: architecture.md
