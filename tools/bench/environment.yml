# PyTorch comes from conda-forge because that build is CPU-only and includes
# Gloo; the default wheel brings gigabytes of CUDA libraries with it.
channels:
  - conda-forge
dependencies:
  - numpy=2.5.4
  - pip
  - python=3.13
  - pytorch=2.14.1=cpu_mkl*
