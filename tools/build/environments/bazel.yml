# Bazel has an environment to itself because it and libonnx need different
# versions of protobuf.
channels:
  - conda-forge
dependencies:
  - bazel=7.7.1 # The last line with WORKSPACE on by default.
