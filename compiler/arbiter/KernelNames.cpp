#include "compiler/arbiter/KernelNames.h"

#include "compiler/arbiter/Force.h"

#include <fmt/format.h>

namespace warpsmith::arbiter {

std::string KernelNames::claim(graph::OpKind op) {
  // A name is also a file's name.
  constexpr size_t longest = 120;
  std::string stem = op.getKindName().str();
  if (std::vector<std::string> nodes = sourceNodesOf(op); !nodes.empty())
    for (char letter : "_" + nodes.front())
      if (llvm::isAlnum(letter) || stem.back() != '_')
        stem += llvm::isAlnum(letter) ? letter : '_';
  stem = llvm::StringRef(stem).take_front(longest).rtrim('_').str();

  std::string name = stem;
  for (int repeat = 2; !taken.insert(llvm::StringRef(name).lower()).second; ++repeat)
    name = fmt::format("{}__{}", stem, repeat);
  return name;
}

std::string KernelNames::ofBucket(llvm::StringRef name, size_t bucket, size_t bucketCount) {
  return bucketCount == 1 ? name.str() : fmt::format("{}__bucket{}", name.str(), bucket);
}

} // namespace warpsmith::arbiter
