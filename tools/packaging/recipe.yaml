# For rattler-build. tools/package fills it in, and has built `tree` already.

package:
  name: weft
  version: "@VERSION@"

source:
  path: tree
  use_gitignore: false

build:
  script: cp -a bin include lib share "$PREFIX/"
  dynamic_linking:
    binary_relocation: false # The binaries look only beside themselves.

requirements:
  run:
    - __glibc >=2.28
    - mpich >=5.0
    - "@LIBRARIES@"
  # Loaded at first need, if they are installed.
  run_constraints:
    - "@GPU_LIBRARIES@"
  run_exports:
    - weft ==@VERSION@ # The C++ ABI is each release's own.

about:
  summary: A multi-device graph executor
  license: Apache-2.0
  license_file: share/licenses/weft/
