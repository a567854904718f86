// The decisions of fusion: which kernels there are, what each computes and what is stored.
//
// A tensor is either *resident* in one kernel, which computes each of its elements exactly once, or
// *floating*: recomputed wherever it is used. Only residents are stored.

#pragma once

#include "passes/graph/fusion/IndexMaps.h"

#include <deque>

namespace warpsmith::graph {

/// The widest product whose rows are taken to fit one tile.
inline constexpr int64_t maxColumnsInOneTile = 256;

inline bool fitsOneTile(const Dim &columns) {
  return columns.getConstant().value_or(INT64_MAX) <= maxColumnsInOneTile;
}

/// Memory that holds the elements of a tensor.
struct Buffer {
  TensorType type;
  /// The offset of an element, over the tensor's coordinates.
  Dim layout;
  /// The buffer in the fused function. Null until the kernel that fills it is emitted.
  mlir::Value value;
};

/// A product's factor.
struct Factor {
  Buffer *buffer;
  Strided matrix;
};

struct Kernel {
  /// The product, reduction, scan, scatter or foreign op that needs this kernel. Without one, the
  /// kernel is pointwise.
  mlir::Operation *anchor = nullptr;
  /// Has the kernel's domain.
  Ranges ranges;
  /// Anchors are numbered from 1. A pointwise kernel takes the number of the last anchor that it
  /// depends on, and `position` puts it after that one.
  unsigned level = 0;
  unsigned position = 0;
  llvm::SmallVector<Factor, 2> factors;
  /// Of the work that has joined it so far, as KernelSize.h counts it.
  unsigned size = 0, reductions = 0;

  llvm::ArrayRef<Dim> domain() const { return ranges.domain(); }
  /// The coordinate along a row.
  Dim lastCoordinate() const { return coordinatesOf(domain()).back(); }
  bool runsBefore(const Kernel &other) const {
    return std::tie(level, position) < std::tie(other.level, other.position);
  }
};

/// Which element of a resident a point of its kernel computes, and the reverse.
struct Residence {
  Kernel *kernel = nullptr;
  /// Over the kernel's coordinates.
  Dims index;
  /// The row-major number of the point, or of the row, over the tensor's coordinates.
  Dim point;
  /// Whether there is one element for each row rather than for each point.
  bool isPerRow = false;
};

/// What lies between Q and K and the product with V, which is the anchor of the kernel.
struct Attention {
  DotOp product; ///< Of Q and K.
  double scale = 1;
  /// What the score region takes, and what it yields.
  mlir::Value scaled, scores;
  bool zeroesDeadRows = false, zeroesNanRows = false;
  /// The number of valid keys, if there is one, and where each batch entry finds its own.
  mlir::Value lengths;
  Dim lengthOffset;
  /// Stands for the score region as a reader. It has that region's domain, and is not launched.
  Kernel region;

  /// The element of `scores` at each point of the region.
  Dims getScoreIndex() const {
    return reshapeIndex(coordinatesOf(region.domain()), region.domain(), shapeOf(scores),
                        region.ranges);
  }
};

struct Attentions {
  llvm::DenseMap<mlir::Operation *, Attention> byOutput;
  /// The ops whose results exist only inside an attention's kernel. They all float.
  llvm::DenseSet<mlir::Operation *> interior;
};

/// The right factor of a quantised product. Scales and zeros may be null.
struct PackedWeights {
  mlir::Value codes, scales, zeros;
  int64_t block = 0;
};

/// What a product multiplies in place of its dequantised factors.
struct QuantizedProduct {
  /// The left factor itself, or its codes, and then perhaps their scales.
  mlir::Value left, leftScales;
  PackedWeights right;
  /// What each sum is then multiplied by. The tensors have the product's shape.
  llvm::SmallVector<mlir::Value, 2> sumScales;
  double scale = 1;

  /// In the order of `Kernel::factors`, which leaves out those that are null.
  std::array<mlir::Value, 5> getMatrices() const {
    return {left, right.codes, leftScales, right.scales, right.zeros};
  }
};

using QuantizedProducts = llvm::DenseMap<mlir::Operation *, QuantizedProduct>;

struct FusionPlan {
  FusionPlan(mlir::Block &body, Ranges ranges, Attentions attentions);

  /// Null unless the op is an attention's product with V.
  Attention *findAttention(mlir::Operation *op);
  const Attention *findAttention(mlir::Operation *op) const;
  bool isInsideAttention(mlir::Operation *op) const { return attentions.interior.contains(op); }

  /// Null for a tensor that floats or is given.
  const Residence *findResidence(mlir::Value tensor) const;
  Kernel *kernelOf(mlir::Value tensor) const;
  llvm::ArrayRef<Buffer *> buffersOf(mlir::Value tensor) const;
  /// The buffer of this type and layout, which is added if need be.
  Buffer *getBuffer(mlir::Value tensor, TensorType type, const Dim &layout);
  /// A buffer that looks exactly like the tensor.
  Buffer *getPlainBuffer(mlir::Value tensor);

  mlir::Block &body;
  Ranges ranges;
  std::deque<Kernel> kernels;
  llvm::DenseMap<mlir::Operation *, Kernel *> anchors;
  llvm::DenseMap<mlir::Value, Residence> residences;
  /// The number of the last anchor that each tensor depends on.
  llvm::DenseMap<mlir::Value, unsigned> levels;
  llvm::SmallVector<Buffer *> outputs;
  QuantizedProducts quantized;

private:
  Attentions attentions;
  std::deque<Buffer> allBuffers;
  llvm::DenseMap<mlir::Value, llvm::SmallVector<Buffer *, 1>> buffers;
};

/// Whether a tensor is in memory whatever fusion decides: an argument, a constant, or the result of
/// a scatter or of an op that is no primitive.
bool isGiven(mlir::Value tensor);

/// The factor, if a scalar op multiplies or divides a block argument by a moderate constant.
std::optional<double> getModerateScale(mlir::Operation *scalarOp);

} // namespace warpsmith::graph
