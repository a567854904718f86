#include "compiler/check/DrawInputs.h"

#include "compiler/check/IndexUse.h"
#include "compiler/plan/Interface.h"
#include "dialects/graph/Control.h"
#include "dialects/graph/Model.h"
#include "runtime/Bindings.h"
#include "support/Conventions.h"
#include "support/Error.h"

#include <numbers>
#include <random>

using namespace mlir;

namespace warpsmith::check {

/// Each symbol gets `step` less than the one before, so that a mix-up between two shows.
static graph::SymbolValues sizesFrom(const runtime::Manifest &manifest, int64_t size,
                                     int64_t step) {
  graph::SymbolValues sizes;
  for (const runtime::Symbol &symbol : manifest.symbols) {
    if (symbol.setBy)
      continue;
    bool isBatch = step != 0 && isBatchName(symbol.name);
    sizes[symbol.name] = std::clamp(isBatch ? 2 : size, symbol.min, symbol.max);
    if (!isBatch && size > step)
      size -= step;
  }
  return sizes;
}

/// Refuses sizes that break a constraint, as a run would.
static void checkSizes(func::FuncOp model, const runtime::Manifest &manifest,
                       const graph::SymbolValues &sizes) {
  auto shapes = llvm::map_to_vector(model.getArguments(), [&](Value input) {
    return graph::evaluateShape(graph::shapeOf(input), sizes);
  });
  std::vector<runtime::TensorRef> tensors;
  for (auto [input, shape] : llvm::zip_equal(manifest.inputs, shapes))
    tensors.push_back({.type = input.type, .shape = shape});
  runtime::Bindings bindings(manifest, /*smCount=*/1, tensors, std::nullopt);
}

std::vector<graph::SymbolValues> chooseSizes(func::FuncOp model,
                                             const runtime::Manifest &manifest) {
  constexpr std::pair<int64_t, int64_t> attempts[] = {{37, 8}, {37, 0},  {32, 0},
                                                      {48, 0}, {256, 0}, {1, 0}};
  std::vector<graph::SymbolValues> valid;
  std::string firstRefusal;
  for (auto [size, step] : attempts) {
    try {
      graph::SymbolValues sizes = sizesFrom(manifest, size, step);
      checkSizes(model, manifest, sizes);
      valid.push_back(sizes);
    } catch (const Error &error) {
      if (firstRefusal.empty())
        firstRefusal = error.what();
    }
  }
  if (valid.empty())
    refuse("none of the usual sizes suits this model ({}); give --dim or --inputs", firstRefusal);
  auto countEmpty = [&](const graph::SymbolValues &sizes) {
    return llvm::count_if(model.front().getTerminator()->getOperands(), [&](Value output) {
      return llvm::is_contained(graph::evaluateShape(graph::shapeOf(output), sizes), 0);
    });
  };
  std::swap(valid.front(), *std::ranges::min_element(valid, {}, countEmpty));
  return valid;
}

namespace {

/// The standard library's distributions differ between implementations; its engines do not.
class Random {
public:
  explicit Random(uint64_t seed) : engine(seed) {}

  int64_t below(int64_t bound) { return engine() % std::max<int64_t>(bound, 1); }
  double normal() {
    double radius = std::sqrt(-2 * std::log(uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }
  double uniform() { return ((engine() >> 11) + 1) * 0x1p-53; }

private:
  std::mt19937_64 engine;
};

} // namespace

static void fill(HostTensor &tensor, llvm::function_ref<double(int64_t)> valueAt) {
  for (int64_t i = 0, size = tensor.size(); i < size; ++i)
    tensor.set(i, valueAt(i));
}

/// Like a padded batch: the first row is all live, and each other has a live prefix.
static void fillMask(HostTensor &tensor, int64_t rowLength, Random &random) {
  int64_t live = rowLength;
  fill(tensor, [&](int64_t i) {
    if (i > 0 && i % rowLength == 0)
      live = 1 + random.below(rowLength);
    return i % rowLength < live;
  });
}

/// The range to draw from. Integers that are not indices start from 1, as they may be divisors.
static Interval chooseRange(std::optional<Interval> valid, Integers style, int64_t largest) {
  auto part = [&](int64_t first, int64_t last) {
    return Interval{std::min(valid->lo + first, valid->hi), std::min(valid->lo + last, valid->hi)};
  };
  switch (style) {
  case Integers::Usual:
    return valid.value_or(Interval{1, 7});
  case Integers::AwayFromZero:
    return valid ? part(1, 1 + (valid->hi - valid->lo) / 4) : Interval{8, largest};
  case Integers::Few:
    return valid ? part(0, 1) : Interval{1, 2};
  case Integers::Least:
    return valid ? part(0, 0) : Interval{1, 1};
  case Integers::Other:
    return valid ? part(1, 1) : Interval{0, 0};
  }
  llvm_unreachable("unknown style");
}

static Interval clampToType(Interval range, IntegerType type) {
  unsigned bits = std::min(type.getWidth(), 53U);
  auto clamp = [&](int64_t value) {
    return type.isUnsigned() ? std::clamp<int64_t>(value, 0, llvm::maxUIntN(bits))
                             : std::clamp(value, llvm::minIntN(bits), llvm::maxIntN(bits));
  };
  return {clamp(range.lo), clamp(range.hi)};
}

static int64_t sumOfCoordinates(int64_t index, ArrayRef<int64_t> shape) {
  int64_t sum = 0;
  for (int64_t extent : llvm::reverse(shape))
    sum += index % extent, index /= extent;
  return sum;
}

static void fillInput(HostTensor &tensor, StringRef name, Value input,
                      const graph::SymbolValues &sizes, Style style, Random &random) {
  int64_t rowLength = tensor.shape.empty() ? 1 : tensor.shape.back();
  if (isMaskName(name))
    return fillMask(tensor, rowLength, random);
  if (isFloat(tensor.type))
    return fill(tensor, [&](int64_t) {
      return style.floats ? style.floats->at(random.uniform()) : random.normal();
    });
  if (tensor.type == ElementType::Bool)
    return fill(tensor, [&](int64_t) { return random.below(2); });

  IndexUse use = findIndexUse(input, sizes);
  bool counts = name.contains_insensitive("position");
  if (counts && !use.valid)
    use.valid = {0, rowLength - 1};
  // Sizes and numbers of rounds stay small, or the oracle would run out of memory or time.
  bool mayBeSize = graph::hasControl(input.getParentRegion()->getParentOfType<func::FuncOp>());
  Interval range = clampToType(chooseRange(use.valid, style.integers, mayBeSize ? 15 : 30000),
                               cast<IntegerType>(graph::elementTypeOf(input)));
  int64_t count = range.hi - range.lo + 1, size = tensor.size();
  fill(tensor, [&](int64_t i) {
    // Scatter indices must be distinct. If the range is too small, they differ along each axis.
    if (use.scatters)
      return range.lo + (size <= count ? i : sumOfCoordinates(i, tensor.shape)) % count;
    return range.lo + (counts ? i % rowLength % count : random.below(count));
  });
}

std::vector<HostTensor> fillInputs(func::FuncOp model, func::FuncOp planned,
                                   const graph::SymbolValues &sizes, uint64_t seed, Style style) {
  Random random(seed);
  std::vector<HostTensor> tensors;
  for (auto [input, taken] : llvm::zip_equal(model.getArguments(), planned.getArguments())) {
    graph::Extents shape = graph::evaluateShape(graph::shapeOf(input), sizes);
    tensors.emplace_back(plan::storedType(graph::elementTypeOf(taken)),
                         std::vector(shape.begin(), shape.end()));
    fillInput(tensors.back(), graph::getInputName(model, input.getArgNumber()), input, sizes, style,
              random);
  }
  return tensors;
}

} // namespace warpsmith::check
