# What tools/package runs.
channels:
  - conda-forge
dependencies:
  - patchelf=0.19
  - python=3.12
  - rattler-build=0.63
