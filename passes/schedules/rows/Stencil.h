// A stencil is a rows op whose rows are the taps of a sliding window, each times a weight, as in a
// depthwise convolution. Neighbouring points read the same elements through different taps.

#pragma once

#include "passes/schedules/rows/Forms.h"

namespace warpsmith::schedules {

struct Stencil {
  /// A row sum of `input * weight`.
  struct Filter {
    mlir::Operation *sum;
    mlir::Value input, weight;
    /// What the two are computed from.
    llvm::SetVector<mlir::Operation *> inputOps, weightOps;
    /// The input's first load.
    const Access *load = nullptr;
  };

  /// An axis along which points `spacing` apart share inputs, and all their weights.
  struct Slide {
    unsigned axis;
    int spacing;
  };

  static std::optional<Stencil> of(const RowsWork &work);

  /// Whether a warp's neighbours in its block take the same channels of other points, and so the
  /// same weights, if each thread has `width` channels.
  bool hasStrips(int width) const {
    return product(work.extentsOf(channels)).knownDivisor() % (width * tile::warpSize) == 0;
  }

  const RowsWork &work;
  int taps = 0;
  llvm::SmallVector<Filter, 1> filters;
  /// At most two, outermost first.
  llvm::SmallVector<Slide, 2> slides;
  /// All axes but the taps', in the input's order. Lanes and vectors run along the `channels`.
  Axes outer, channels;
};

/// A loop goes through a stencil's taps, this many in each round.
struct Unrolling {
  Unrolling(const Stencil &stencil, int taps);

  int taps;
  /// For each filter, slide and tap of a round: the tap that reads at a point what this one reads
  /// at the next point, or -1.
  llvm::SmallVector<llvm::SmallVector<llvm::SmallVector<int>, 2>, 1> successors;
};

/// The products that one thread adds up for a box of points, in the order of their inputs in
/// memory. Each input is then loaded and widened once, and sums finish one after another.
struct StencilPatch {
  struct Product {
    unsigned point;
    int tap;
  };
  /// An element that is read, named by the first point that reads it and by that point's tap.
  struct Input {
    unsigned filter;
    Product first;
    llvm::SmallVector<Product> products;
  };

  StencilPatch(const Stencil &stencil, const Unrolling &unrolling, llvm::ArrayRef<int> sizes);

  int rounds() const { return stencil.taps / unrolled; }
  /// The points that a patch covers along a slide, with the patches that fill the gaps in it.
  int reach(size_t slide) const {
    return sizes[slide] > 1 ? sizes[slide] * stencil.slides[slide].spacing : 1;
  }

  const Stencil &stencil;
  /// The number of points along each slide, and each point's place along them.
  llvm::SmallVector<int, 2> sizes;
  llvm::SmallVector<llvm::SmallVector<int, 2>> points;
  int unrolled;
  /// Without those that are known to be padding.
  std::vector<Input> inputs;
  int products = 0;
  /// The most sums and weights that are needed at one time.
  int mostLive = 0;

private:
  void addInputs(unsigned number, llvm::ArrayRef<llvm::SmallVector<int>> successors);
  int countLive() const;
};

/// Each thread takes a patch of `width` channels.
void buildStencil(KernelBuilder &kernel, const StencilPatch &patch, const Roles &roles, int width);

} // namespace warpsmith::schedules
