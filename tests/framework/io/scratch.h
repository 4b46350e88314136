// A fixture that gives each test an empty folder.

#ifndef WEFT_TESTS_FRAMEWORK_IO_SCRATCH_H_
#define WEFT_TESTS_FRAMEWORK_IO_SCRATCH_H_

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <string_view>

#include "gtest/gtest.h"

namespace weft {

inline std::string Contents(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  EXPECT_TRUE(file.is_open()) << path;
  return {std::istreambuf_iterator<char>(file), {}};
}

class ScratchTest : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(folder_.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::string Path(const std::string& name) const {
    return folder_ + "/" + name;
  }

  // Returns the path.
  std::string Write(const std::string& name, std::string_view bytes) const {
    const std::filesystem::path path = Path(name);
    std::filesystem::create_directories(path.parent_path());
    std::filesystem::remove(path);  // Truncating makes some systems flush.
    std::ofstream(path, std::ios::binary) << bytes;
    return path;
  }

 private:
  std::string folder_ = ::testing::TempDir() + "scratch-XXXXXX";
};

}  // namespace weft

#endif  // WEFT_TESTS_FRAMEWORK_IO_SCRATCH_H_
