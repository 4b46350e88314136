# shellcheck shell=bash
#
# Uses an installed weft; see tools/check_package. Takes its folder and version.

set -euo pipefail
prefix=$1 version=$2
examples=$prefix/share/weft/examples
cd "$(mktemp -d -p "$HOME")"

set -x
[[ $("$prefix/bin/weft" --version) == "weft $version" ]]
test -s "$prefix/share/licenses/weft/NOTICE"

# The README's main job.
"$examples/fashion_mnist/train" --json --out trained.onnx >result.json
grep -E '"eval_accuracy": *0\.[789]' result.json

cmake -S "$examples/minimal" -B build -DCMAKE_PREFIX_PATH="$prefix"
cmake --build build
build/minimal

# pkg-config escapes spaces for a shell.
export PKG_CONFIG_PATH=$prefix/lib/pkgconfig
[[ $(pkg-config --modversion weft) == "$version" ]]
flags=()
eval "flags=($(pkg-config --cflags --libs weft))"
"$CC" -std=c99 -Wall -Wextra -pedantic -Werror "$examples/c/minimal.c" "${flags[@]}" -o c
./c
"$CXX" -std=c++20 "$examples"/framework/*.cc "${flags[@]}" -o framework
./framework
