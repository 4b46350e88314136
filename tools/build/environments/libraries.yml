# The compiler and the libraries that weft is built with.
channels:
  - conda-forge
dependencies:
  - gxx_linux-64=14
  - sysroot_linux-64=2.28 # Binaries run on any glibc from this one on.
  - mold=2 # Links a test in a fraction of the time that GNU ld takes.
  - benchmark=1.9.5
  - dlpack=1.3
  - eigen=5.0.1
  - gflags=2.3.1
  - glog=0.7.1
  - gmock=1.17
  - gtest=1.17
  - libonnx=1.22.0
  - mpich=5.0 # For the standard ABI's header, and to run jobs with.
  - nlohmann_json=3.12
  - onednn=3.13.4=threadpool* # The build that runs on weft's own threads.
  - zlib=1.3
