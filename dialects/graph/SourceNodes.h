// The importer names each op's location after its node, and passes fuse those locations.

#pragma once

#include "mlir/IR/Location.h"
#include "llvm/ADT/SetVector.h"

namespace warpsmith::graph {

/// Each name once, in the order in which the location has them.
inline llvm::SmallVector<llvm::StringRef> getSourceNodes(mlir::Location location) {
  llvm::SetVector<llvm::StringRef> names;
  location->walk([&](mlir::Location part) {
    if (auto named = mlir::dyn_cast<mlir::NameLoc>(part))
      names.insert(named.getName());
    return mlir::WalkResult::advance();
  });
  return names.takeVector();
}

} // namespace warpsmith::graph
