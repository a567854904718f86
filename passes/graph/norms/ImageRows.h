// Recognises the rows ops that take statistics over the pixels of channels-last images.
//
// It goes by the offsets of their loads, so it does not matter how the exporter spelt the norm or
// the pool, or which transposes and concats lie in front of it.

#pragma once

#include "passes/graph/rewrite/Draft.h"

namespace warpsmith::graph {

/// A rows op, each of whose rows is a group of neighbouring channels at all pixels of an image.
struct ImageRows {
  /// A reduction of the elements, or of their squared distances from `centre`, which may be null.
  struct Sum {
    RowReduceOp op;
    bool isOfSquares = false;
    mlir::Value centre;
  };
  /// The coordinates of `shape()`.
  enum Axis : unsigned { Image, Pixel, Channel };

  static std::optional<ImageRows> match(RowsOp op, const Ranges &symbols);

  Dims shape() const { return {images, pixels, channels}; }
  /// An expression of the op, over the coordinates of `shape()`.
  Dim place(const Dim &expression) const;
  /// The coordinates of `shape()` over the op's, if its rows ran through memory in order.
  Dims pointInRow() const;
  bool hasSquares() const { return llvm::any_of(sums, std::mem_fn(&Sum::isOfSquares)); }

  /// A draft with the op's operands and no body.
  Draft startDraft(llvm::ArrayRef<Dim> domain) const;

  mutable RowsOp op;
  mlir::Value element;
  llvm::SmallVector<Sum, 2> sums;
  Dim images, pixels;
  int64_t channels = 0, groupSize = 0, elementBytes = 0;
  unsigned groupAxis = 0;
  /// Whether a row has all pixels of one channel before the next, as ONNX orders them.
  bool isByChannel = false;
  /// The op's coordinates, over those of `[images, pixels, groups, groupSize]`.
  Dims point;
  /// Has the domain `shape()`.
  Ranges ranges;
};

} // namespace warpsmith::graph
