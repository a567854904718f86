// A cubin's functions, with their code scanned and their calls followed.

#pragma once

#include "compiler/binary/FunctionCode.h"

namespace warpsmith::binary {

/// Functions go by their index in `cubin.functions`.
class Program {
public:
  explicit Program(std::string_view bytes);

  /// `entry`, then every function that it may call, directly or not.
  std::vector<uint32_t> reachableFrom(uint32_t entry) const;
  /// The most that the frames of `function` and its callees add up to. Nothing if they recurse.
  std::optional<int64_t> deepestStack(uint32_t function) const { return depths[function]; }

  const Cubin cubin;
  std::vector<FunctionCode> code;
  std::vector<std::vector<uint32_t>> callees;

private:
  void markSaves();
  void findCallees();
  void findDepths();

  std::vector<std::optional<int64_t>> depths;
};

} // namespace warpsmith::binary
