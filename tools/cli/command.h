// One of the things that `weft` does, with what its help says.

#ifndef WEFT_TOOLS_CLI_COMMAND_H_
#define WEFT_TOOLS_CLI_COMMAND_H_

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "weft/tools/cli/flags.h"

namespace weft::cli {

struct Command {
  std::string_view name;
  std::string_view summary;
  bool takes_model = false;
  FlagList flags = {};
  std::string_view example;

  // Called with the flags set. Reports failure by throwing.
  std::function<void(const std::string& model_path)> run;
};

Command RunCommand();
Command TrainCommand();
Command ProfileCommand();
Command PlanCommand();
Command VerifyCommand();
Command DevicesCommand();
Command OpsCommand();

}  // namespace weft::cli

#endif  // WEFT_TOOLS_CLI_COMMAND_H_
