// Where each tensor of a fused model lives, once `--graph-plan-memory` has run.

#pragma once

#include "dialects/graph/OpKinds.h"

namespace warpsmith::graph {

struct Storage {
  enum class Kind : uint8_t { Input, Output, Constant, Workspace };

  Kind kind;
  unsigned index = 0;  ///< Of the input or output.
  ConstantOp constant; ///< That holds the data.
  Dim offset;          ///< In its stage's workspace, in bytes; a multiple of `workspaceAlignment`.
};

inline constexpr int64_t workspaceAlignment = 256;

/// Tensors that are tied together have one storage.
Storage getStorage(mlir::Value tensor);

/// The bytes of the stage that `start` begins, which is a function or a control op.
Dim getWorkspaceSize(mlir::Operation *start);

/// The operand that a result updates in place or appends to, or null.
mlir::Value getUpdated(mlir::OpResult result);

/// What `tensor` has become after all updates in place.
mlir::Value getLastVersion(mlir::Value tensor);

/// The number of the first output that `tensor` is, if any.
std::optional<unsigned> getOutputNumber(mlir::Value tensor);

} // namespace warpsmith::graph
