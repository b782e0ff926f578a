# `mkdocs serve` shows the manual as a site. tests/requirements.txt has the version.
site_name: Lockstep
site_description: Synchronous reinforcement learning on MPI ranks and GPUs
site_dir: build/site
strict: true
# The pages then also open from the disk.
use_directory_urls: false

theme:
  name: readthedocs
  # It would be loaded from another host.
  highlightjs: false
extra_css: [site.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Installing: install.md
  - Tutorial: tutorial.md
  - Results: results.md
  - How to:
      - Choose an algorithm: how-to/choosing-an-algorithm.md
      - Fix a run that does not learn: how-to/not-learning.md
      - Fix a job that does not fit: how-to/not-fitting.md
      - Share a GPU: how-to/sharing-a-gpu.md
      - Run on Slurm: how-to/slurm.md
      - Sweep and compare: how-to/sweeps.md
      - Train several agents: how-to/several-agents.md
      - Write a simulator in C or CUDA: how-to/plugins.md
      - Come from another trainer: how-to/migrating.md
  - Explanations:
      - Ranks, slots and GPUs: explanations/ranks.md
      - An iteration: explanations/iteration.md
      - Memory: explanations/memory.md
      - Speed: explanations/speed.md
      - Architecture: explanations/architecture.md
      - Glossary: explanations/glossary.md
  - Reference:
      - Commands: reference/commands.md
      - Running jobs: reference/running.md
      - Metrics: reference/metrics.md
      - Config: reference/config.md
      - Algorithms: reference/algorithms.md
      - On-policy algorithms: reference/on-policy.md
      - Off-policy algorithms: reference/off-policy.md
      - Agents: reference/agents.md
      - Networks: reference/networks.md
      - Inputs and actions: reference/inputs.md
      - Python environments: reference/python-environments.md
      - Hanabi: reference/hanabi.md
      - Python API: reference/python-api.md
      - C interface: reference/c-interface.md
      - C++ API: reference/cpp-api.md
      - Checkpoints: reference/checkpoints.md
      - Exports: reference/exports.md
