// Saves the state of a run, so that it can go on later and on other devices.
//
//   Checkpoint checkpoint{.notes = {{"step", "100"}}};
//   for (const std::string& name : scope.Names()) {
//     checkpoint.values[name] = scope.Get(name);
//   }
//   SaveCheckpoint("run.safetensors", checkpoint);
//   ...
//   RestoreCheckpoint(LoadCheckpoint("run.safetensors"), program, scope);
//
// The file is a safetensors file with a format version and a checksum.
//
// The functions are thread-safe, and keep no argument.

#ifndef WEFT_FRAMEWORK_IO_CHECKPOINT_H_
#define WEFT_FRAMEWORK_IO_CHECKPOINT_H_

#include <map>
#include <string>

#include "weft/framework/core/program.h"
#include "weft/framework/core/scope.h"
#include "weft/framework/core/tensor.h"

namespace weft {

struct Checkpoint {
  TensorMap values = {};                          // Of the persistents.
  std::map<std::string, std::string> notes = {};  // The caller's own.
};

// Returns once the file is on disk. Until then, even after a kill or a crash,
// `path` holds what it held before. Throws kInvalidArgument for a path that
// cannot be written, a name or note that is not UTF-8, or a value that is not
// dense, and kFailed if writing fails part way, as on a full disk.
void SaveCheckpoint(const std::string& path, const Checkpoint& checkpoint);

// The result does not depend on the file. Throws kNotFound if there is none,
// kInvalidArgument if it is damaged or not a checkpoint, and kUnsupported if it
// is of a later version.
Checkpoint LoadCheckpoint(const std::string& path);

// Sets each of the program's persistents in `scope`, and the random state and
// top-k's residuals if the checkpoint has them. Throws kInvalidArgument, with
// `scope` unchanged, unless the values have exactly those names, types and
// shapes.
void RestoreCheckpoint(const Checkpoint& checkpoint, const Program& program,
                       Scope& scope);

// Sixteen hex digits to keep in a note, which tell apart models whose
// persistents have the same shapes. They depend on the declarations, the ops,
// their attributes and how they are wired; not on the values of persistents,
// the names of ops and intermediate results, or where anything is placed.
std::string Fingerprint(const Program& program);

}  // namespace weft

#endif  // WEFT_FRAMEWORK_IO_CHECKPOINT_H_
