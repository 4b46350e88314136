// The files that fuzz targets read, and those that they write.

#ifndef WEFT_TESTS_FUZZ_FILES_H_
#define WEFT_TESTS_FUZZ_FILES_H_

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

namespace weft::fuzz {

inline std::string Slurp(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

// In order of name, so that a seed means the same on any machine.
inline std::vector<std::filesystem::path> List(const std::string& folder) {
  const std::filesystem::directory_iterator entries(folder);
  std::vector<std::filesystem::path> paths(begin(entries), end(entries));
  std::ranges::sort(paths);
  return paths;
}

// Returns the path of a file with these bytes, in a folder of the process's
// own.
inline std::string AsFile(const std::string& bytes,
                          const std::string& name = "input") {
  struct Folder {
    ~Folder() { std::filesystem::remove_all(path); }

    const std::filesystem::path path =
        std::filesystem::temp_directory_path() /
        ("weft-fuzz-" + std::to_string(getpid()));
  };
  static const Folder folder;
  const std::filesystem::path path = folder.path / name;
  std::filesystem::create_directories(path.parent_path());
  std::filesystem::remove(path);  // Truncating makes some systems flush.
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

}  // namespace weft::fuzz

#endif  // WEFT_TESTS_FUZZ_FILES_H_
