// The kernel to retarget, as PTX that the simulator can run.

#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace warpsmith::retarget {

struct KernelCode {
  /// Reads PTX, or a cubin for sm_80, which is translated. `entry` is the kernel's symbol, and may
  /// be empty if there is only one. nvdisasm is looked for beside `ptxas`, as `findToolkit` takes
  /// it.
  static KernelCode read(const std::filesystem::path &path, const std::string &entry,
                         const std::filesystem::path &ptxas);

  /// Replaces each "PTX line 12" in a message by the instruction, as the user's file has it.
  std::string quoteInstructions(std::string_view message) const;

  std::string entry;
  /// Has no other entry.
  std::string ptx;
  std::vector<uint32_t> parameterSizes;

  /// The rest is for a cubin.
  std::string cubin;
  /// The translation takes the kernel's static shared memory as dynamic.
  uint32_t extraSharedBytes = 0;
  /// The machine instruction that each line of `ptx` stands for.
  std::map<size_t, std::string> origins;
};

} // namespace warpsmith::retarget
