# What the benchmarks in tools/bench compare weft with. Nothing else needs it.
channels:
  - conda-forge
dependencies:
  - mpich=5.0.1 # The last that takes the same hwloc as oneTBB.
  - taskflow=4.0.0
  - tbb-devel=2023.1.0
