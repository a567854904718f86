// The decisions of fusion: which kernels there are, what each computes and what is stored.
//
// A tensor is either *resident* in one kernel, which computes each of its elements exactly once, or
// *floating*: recomputed wherever it is used. Only residents are stored.

#pragma once

#include "passes/graph/fusion/Softmax.h"
#include "passes/graph/rewrite/Draft.h"
#include "passes/graph/rewrite/TensorBuilder.h"
#include "passes/graph/weights/PackCodes.h"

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

/// Maps the points of a kernel to the elements of one of its residents, and back.
struct Residence {
  Kernel *kernel = nullptr;
  /// Over the kernel's coordinates.
  Dims index;
  /// The row-major number of the point, or of the row, over the tensor's coordinates.
  Dim point;
  /// Whether there is one element for each row rather than for each point.
  bool isPerRow = false;
};

/// The parts of an attention in front of its product with V. That product is the kernel's anchor.
struct Attention {
  DotOp product; ///< Of Q and K.
  double scale = 1;
  /// What the score region takes, and what it yields.
  mlir::Value scaled, scores;
  bool zeroesDeadRows = false, zeroesNanRows = false;
  LogSumExp logSumExp;
  /// The number of valid keys, if there is one, and where each batch entry finds its own.
  mlir::Value lengths;
  Dim lengthOffset;
  /// A kernel over the score region's domain. It records the region's reads, and is never launched.
  Kernel region;

  /// The element of `scores` at each point of the region.
  Dims getScoreIndex() const {
    return reshapeIndex(coordinatesOf(region.domain()), region.domain(), shapeOf(scores),
                        region.ranges);
  }
};

struct Attentions {
  llvm::DenseMap<mlir::Operation *, Attention> byOutput;
  llvm::DenseMap<mlir::Operation *, DotOp> outputsByLogSumExp;
  /// The ops whose results exist only inside an attention's kernel. They all float.
  llvm::DenseSet<mlir::Operation *> interior;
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

/// What a product multiplies in place of the first group's columns, as a `GroupsAttr` describes.
struct GroupedProduct {
  /// The columns of all groups. In a quantised product, its codes have them too.
  mlir::Value right;
  /// The runs may be null.
  mlir::Value groups, runs;
  int64_t count = 0, stride = 0;
  Dim longestRun;
};

using GroupedProducts = llvm::DenseMap<mlir::Operation *, GroupedProduct>;

struct FusionPlan {
  FusionPlan(mlir::Block &body, const Ranges &ranges, Attentions attentions);

  /// Null unless the op is an attention's product with V.
  Attention *findAttention(mlir::Operation *op);
  /// That product, if the op is the last step of an attention's log-sum-exp. Otherwise null.
  DotOp findOutputBeside(mlir::Operation *op) const {
    return attentions.outputsByLogSumExp.lookup(op);
  }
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
  /// Why an op is not in the kernel that computes its operand. A null op stands for all readers.
  llvm::DenseMap<std::pair<mlir::Value, mlir::Operation *>, std::string> whyApart;
  llvm::SmallVector<Buffer *> outputs;
  QuantizedProducts quantized;
  GroupedProducts grouped;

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

/// The same product, as a map and a reduction.
mlir::Value createSumOfTerms(TensorBuilder &builder, DotOp dot);

// The steps of `--graph-form-kernels`, in order

/// Changes no op.
Attentions findAttentions(mlir::Block &body);

/// Bypasses the work on Q, K and V that the kernel does itself: scaling, and clearing unused rows.
void absorbScalesAndLengths(mlir::Block &body, const Ranges &ranges, Attentions &attentions);

/// Moves each log-sum-exp after the product with V, whose kernel computes it.
void delayLogSumExps(mlir::Block &body, const Attentions &attentions);

/// Adds the constants and views that the result names, and changes nothing else.
QuantizedProducts findQuantizedProducts(mlir::Block &body, const Ranges &ranges,
                                        const Attentions &attentions);

/// Replaces each product of which rows keep only their own group's columns, also in `quantized`.
GroupedProducts findGroupedProducts(mlir::Block &body, const Ranges &ranges,
                                    const Attentions &attentions, QuantizedProducts &quantized);

/// Forwards: opens a kernel for each anchor, and makes the work that follows it resident there.
void assignKernels(FusionPlan &plan, bool rowEpilogues);

/// Backwards: decides what is stored, and finds a kernel for each floating tensor that is.
void chooseBuffers(FusionPlan &plan);

/// Writes the scalar code of a kernel, whose residents are given in program order. The draft has a
/// result for each of their buffers, or the one result of a scatter.
Draft scalarize(FusionPlan &plan, const Kernel &kernel, llvm::ArrayRef<mlir::Value> residents);

} // namespace warpsmith::graph
