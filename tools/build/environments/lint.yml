# What tools/lint runs. Building and testing need none of it. A new release of
# a linter finds new faults, so each is held to one.
channels:
  - conda-forge
dependencies:
  - buildifier=8.5.1
  - clang-tools=22.1.0
  - clangxx=22.1.0 # For the compiler's own headers, which clang-tidy needs.
  - mypy=2.3.0
  - ruff=0.16.9
  - shellcheck=0.11.0
