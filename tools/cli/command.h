// One of the things that `weft` does, with what its help says.

#ifndef WEFT_TOOLS_CLI_COMMAND_H_
#define WEFT_TOOLS_CLI_COMMAND_H_

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "weft/platform/version.h"
#include "weft/tools/cli/flags.h"

namespace weft::cli {

inline constexpr std::string_view kVersion = WEFT_VERSION;

struct Command {
  std::string_view name;
  std::string_view summary;
  bool takes_model = false;
  int takes_profiles = 0;  // How many saved ones, if it takes no model.

  // Under a launcher, one that takes no model otherwise runs in rank 0 alone.
  bool asks_every_process = false;

  FlagList flags = {};
  std::string_view example;

  // One of these is called, with the flags set, and reports failure by
  // throwing: the second if the command takes two profiles.
  std::function<void(const std::string& path)> run = {};
  std::function<void(const std::string&, const std::string&)> compare = {};
};

Command RunCommand();
Command TrainCommand();
Command ProfileCommand();
Command ReportCommand();
Command WhatIfCommand();
Command DiffCommand();
Command PlanCommand();
Command VerifyCommand();
Command DevicesCommand();
Command OpsCommand();

}  // namespace weft::cli

#endif  // WEFT_TOOLS_CLI_COMMAND_H_
