#include "compiler/arbiter/KernelNames.h"

#include "dialects/graph/SourceNodes.h"

#include <fmt/format.h>

using namespace mlir;

namespace warpsmith::arbiter {

bool isCalled(graph::OpKind op, StringRef name) {
  return name == op.getKindName() || llvm::is_contained(sourceNodesOf(op), name);
}

std::vector<std::string> sourceNodesOf(Operation *op) {
  SmallVector<StringRef> names = graph::getSourceNodes(op->getLoc());
  return {names.begin(), names.end()};
}

std::string KernelNames::claim(graph::OpKind op) {
  // Kernel names become file names, which limits their length.
  constexpr size_t longest = 120;
  std::string stem = op.getKindName().str();
  if (std::vector<std::string> nodes = sourceNodesOf(op); !nodes.empty())
    for (char letter : "_" + nodes.front())
      if (llvm::isAlnum(letter) || stem.back() != '_')
        stem += llvm::isAlnum(letter) ? letter : '_';
  stem = StringRef(stem).take_front(longest).rtrim('_').str();

  std::string name = stem;
  for (int repeat = 2; !taken.insert(StringRef(name).lower()).second; ++repeat)
    name = fmt::format("{}__{}", stem, repeat);
  return name;
}

std::string KernelNames::ofBucket(StringRef name, size_t bucket, size_t bucketCount) {
  return bucketCount == 1 ? name.str() : fmt::format("{}__bucket{}", name.str(), bucket);
}

} // namespace warpsmith::arbiter
