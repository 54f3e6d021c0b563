# The settings of the manual, which `make docs` builds with Zensical.
site_name: driftfed
site_dir: dist/manual
exclude_docs: "*.py"

# The site loads nothing from other hosts.
theme:
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]
markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true

nav:
  - Overview: index.md
  - Tutorials:
      - Your own table: tutorial-practitioner.md
      - Forecasting: tutorial-forecasting.md
      - A consortium: tutorial-consortium.md
      - A new strategy: tutorial-researcher.md
  - How-to guides:
      - Read a table: tables.md
      - Diagnose drift: diagnose.md
      - Choose models and training: training.md
      - Predict, update and resume: serving.md
      - Monitor a run: monitoring.md
      - Run a consortium: consortium.md
      - Run as a Flower app: flower.md
      - Write a strategy: own-strategy.md
      - Compose a scenario: scenarios.md
      - Use PyTorch and images: pytorch.md
  - Explanation:
      - Strategies: strategies.md
      - How auto works: auto.md
      - How accurate auto is: auto-accuracy.md
      - Trees and linear models: models.md
      - Forecast accuracy: forecast-accuracy.md
      - Privacy: privacy.md
      - Differential privacy: differential-privacy.md
      - Performance: performance.md
      - Architecture: architecture.md
      - The papers, reproduced:
          - Overview: studies/README.md
          - studies/feddrift.md
          - studies/impact.md
          - studies/stream-weights.md
          - studies/label-skew.md
          - studies/label-swap.md
          - studies/shift.md
  - Reference:
      - Command line: reference/command-line.md
      - Python API: reference/api.md
      - Results and metrics: results.md
      - Detectors: detectors.md
      - Run folder: run-folder.md
      - Benchmarks and their data: benchmarks.md
      - Glossary: glossary.md
