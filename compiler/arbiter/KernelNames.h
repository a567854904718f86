// What ops and kernels are called. Kernel names come from the model's node names, so that they stay
// the same, and pinned spill tables stay right, when other parts of the model change.

#pragma once

#include "dialects/graph/OpKinds.h"

#include "llvm/ADT/StringSet.h"

namespace warpsmith::arbiter {

/// Whether `name` is the op's kind, or one of its source nodes.
bool isCalled(graph::OpKind op, llvm::StringRef name);

/// The names of the model's nodes that `op` covers, in order.
std::vector<std::string> sourceNodesOf(mlir::Operation *op);

class KernelNames {
public:
  /// A PTX identifier that no earlier op was given.
  std::string claim(graph::OpKind op);
  static std::string ofBucket(llvm::StringRef name, size_t bucket, size_t bucketCount);

private:
  llvm::StringSet<> taken;
};

} // namespace warpsmith::arbiter
