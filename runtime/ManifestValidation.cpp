// After this check, the rest of the runtime may follow any index in a manifest without looking.

#include "runtime/Manifest.h"
#include "support/Error.h"
#include "support/HostTensor.h"

#include <algorithm>
#include <bit>
#include <set>

namespace warpsmith::runtime {
namespace {

/// The loader recurses into loops.
constexpr int mostNestedLoops = 128;

class Validator {
public:
  explicit Validator(const Manifest &manifest) : manifest(manifest) {}

  void run() {
    checkExpressions();
    checkEach("symbol", manifest.symbols, &Symbol::name);
    checkEach("input", manifest.inputs, &Tensor::name);
    checkEach("output", manifest.outputs, &Tensor::name);
    checkEach("weight", manifest.weights, &Weight::name);
    checkEach("target", manifest.targets, &TargetPlan::target);
    for (const Constraint &constraint : manifest.constraints) {
      place = fmt::format("constraint '{}'", constraint.message);
      check(constraint);
    }
    checkSymbolsComeFromInputs();
    place = "the manifest";
    require(!manifest.targets.empty(), "has no target");
  }

private:
  void require(bool condition, std::string_view complaint) const {
    if (!condition)
      refuse("{} {}", place, complaint);
  }

  void requireRange(std::string_view what, int64_t value, int64_t min, int64_t max) const {
    if (value < min || value > max)
      refuse("{} has {} {}, outside {}..{}", place, what, value, min, max);
  }

  void requireIndex(std::string_view what, int64_t index, size_t count) const {
    if (static_cast<uint64_t>(index) >= count)
      refuse("{} refers to {} {}, and there are only {}", place, what, index, count);
  }

  /// Targets and kernels become paths, which must stay inside the bundle.
  void requirePlainName(std::string_view name) const {
    auto isPlain = [](unsigned char c) {
      return c < 128 && (std::isalnum(c) || c == '_' || c == '$');
    };
    require(std::ranges::all_of(name, isPlain),
            "may have only letters, digits, _ and $ in its name");
  }

  template <typename T>
  void checkEach(std::string_view kind, const std::vector<T> &items, std::string T::*name) {
    std::set<std::string_view> seen;
    for (const T &item : items) {
      place = fmt::format("{} '{}'", kind, item.*name);
      require(!(item.*name).empty(), "has no name");
      require((item.*name).find('\0') == std::string::npos, "has a NUL in its name");
      require(seen.insert(item.*name).second, "appears twice");
      check(item);
    }
  }

  void checkExpressions() {
    size_t position = 0;
    for (const Expr &expr : manifest.exprs.all()) {
      place = fmt::format("expression {}", position);
      if (expr.isBinary()) {
        requireIndex("earlier expression", expr.a, position);
        requireIndex("earlier expression", expr.b, position);
      } else if (expr.op == ExprOp::Symbol) {
        requireIndex("symbol", expr.a, manifest.symbols.size());
      } else if (expr.op == ExprOp::InputStride || expr.op == ExprOp::OutputStride) {
        const auto &tensors = expr.op == ExprOp::InputStride ? manifest.inputs : manifest.outputs;
        requireIndex("tensor", expr.a, tensors.size());
        requireIndex("axis", expr.b, tensors[expr.a].shape.size());
      } else if (expr.op == ExprOp::SharesInput) {
        requireIndex("output", expr.a, manifest.outputs.size());
        require(manifest.outputs[expr.a].mayShareInput.has_value(),
                "names an output that shares none");
      }
      ++position;
    }
  }

  void checkSymbolsComeFromInputs() {
    std::span<const Expr> exprs = manifest.exprs.all();
    std::vector<bool> inInputShape(exprs.size());
    for (const Tensor &input : manifest.inputs)
      for (ExprId extent : input.shape)
        inInputShape[static_cast<size_t>(extent)] = true;
    for (size_t i = exprs.size(); i-- > 0;) {
      if (inInputShape[i] && exprs[i].isBinary())
        inInputShape[exprs[i].a] = inInputShape[exprs[i].b] = true;
      if (exprs[i].op != ExprOp::Symbol)
        continue;
      const Symbol &symbol = manifest.symbols[exprs[i].a];
      if (inInputShape[i] && symbol.setBy)
        refuse("symbol '{}' is in an input's shape, so the run cannot set it", symbol.name);
      if (!inInputShape[i] && !symbol.setBy && symbol.min != symbol.max)
        refuse("symbol '{}' is in no input's shape, so nothing gives its value", symbol.name);
    }
  }

  void check(ExprId id) const {
    requireIndex("expression", static_cast<int64_t>(id), manifest.exprs.all().size());
  }

  void check(std::span<const ExprId> ids) const {
    for (ExprId id : ids)
      check(id);
  }

  void check(const Symbol &symbol) const { requireRange("minimum", symbol.min, 0, symbol.max); }

  void check(const Tensor &tensor) const {
    requireRange("rank", tensor.shape.size(), 0, maxRank);
    require(tensor.strides.empty() || tensor.strides.size() == tensor.shape.size(),
            "must have a stride for every axis or for none");
    check(tensor.shape);
    check(tensor.strides);
    check(tensor.greatestValue.value_or(ExprId::Zero));
    requireRange("alignment", tensor.alignment, 1, bufferAlignment);
    require(std::has_single_bit<uint64_t>(tensor.alignment), "must be aligned to a power of two");
    if (tensor.mayShareInput) {
      requireIndex("input", *tensor.mayShareInput, manifest.inputs.size());
      const Tensor &input = manifest.inputs[*tensor.mayShareInput];
      require(input.type == tensor.type && input.shape.size() == tensor.shape.size(),
              "shares with an input of another type or rank");
    }
  }

  void check(const Weight &weight) const {
    require(elementCount(weight.shape).has_value(), "has a negative extent or too many elements");
  }

  void check(const Kernel &kernel) const {
    requirePlainName(kernel.name);
    requireRange("block size", kernel.blockSize, 1, 1024);
    requireRange("dynamic shared bytes", kernel.dynamicShared, 0, INT32_MAX);
    requireRange("cluster size", kernel.clusterSize, 1, 16);
  }

  void check(const TargetPlan &plan) {
    requirePlainName(plan.target);
    check(plan.workspaceBytes);
    check(plan.areas);
    areaCount = plan.areas.size();
    checkEach("kernel", plan.kernels, &Kernel::name);
    kernelCount = plan.kernels.size();
    hasChecks = !plan.checks.empty();
    // Where the plan ends, and each loop that is open.
    std::vector<size_t> ends{plan.operations.size()};
    for (size_t position = 0; const Operation &operation : plan.operations) {
      place = fmt::format("operation '{}' for {}", operation.name, plan.target);
      require(!operation.variants.empty(), "has no variant");
      std::erase(ends, position++);
      if (operation.control) {
        std::visit([this](const auto &each) { check(each); }, *operation.control);
        if (const auto *loop = std::get_if<Loop>(&*operation.control)) {
          requireRange("a body of length", loop->length, 0, ends.back() - position);
          requireRange("a nesting depth of", ends.size(), 0, mostNestedLoops);
          ends.push_back(position + loop->length);
        }
      }
      check(operation.flops.value_or(ExprId::Zero));
      check(operation.bytes.value_or(ExprId::Zero));
      for (const Variant &variant : operation.variants) {
        check(variant.guard);
        for (const Step &step : variant.steps)
          std::visit([this](const auto &each) { check(each); }, step);
      }
    }
  }

  void check(const Constraint &constraint) const {
    check(std::array{constraint.lhs, constraint.rhs});
  }

  void checkAll(const auto &...lists) const {
    (std::ranges::for_each(lists, [&](const auto &each) { this->check(each); }), ...);
  }

  void requireSettable(uint32_t symbol) const {
    requireIndex("symbol", symbol, manifest.symbols.size());
    require(manifest.symbols[symbol].setBy.has_value(), "sets a dimension of the inputs");
  }

  void check(const Read &read) const {
    requireSettable(read.symbol);
    check(read.source);
    checkAll(read.constraints);
  }

  void check(const Loop &loop) const {
    requireSettable(loop.symbol);
    check(loop.count);
    check(loop.condition.value_or(Pointer()));
    checkAll(loop.before, loop.afterEach, loop.after, loop.bodyConstraints, loop.constraints);
  }

  void check(const Copy &copy) const {
    check(copy.to);
    check(copy.from);
    check(copy.bytes);
    require(isWritable(copy.to), "copies to an input or a weight");
  }

  static bool isWritable(const Pointer &pointer) {
    return pointer.buffer == BufferKind::Output || pointer.buffer == BufferKind::Workspace ||
           pointer.buffer == BufferKind::Area;
  }

  void check(const Launch &launch) const {
    requireIndex("kernel", launch.kernel, kernelCount);
    check(launch.grid);
    for (const Argument &argument : launch.arguments)
      std::visit([this](const auto &each) { check(each); }, argument);
  }

  void check(const Clear &clear) const {
    check(clear.start);
    check(clear.bytes);
    require(isWritable(clear.start), "clears an input or a weight");
  }

  void check(const Scalar &scalar) const {
    require(scalar.type == ElementType::I32 || scalar.type == ElementType::I64,
            "has a scalar that is neither i32 nor i64");
    check(scalar.value);
  }

  void check(const Pointer &pointer) const {
    const size_t counts[] = {
        manifest.inputs.size(), manifest.outputs.size(), manifest.weights.size(), 1, 1, areaCount};
    requireIndex("buffer", pointer.index, counts[static_cast<size_t>(pointer.buffer)]);
    check(pointer.offset);
    if (pointer.buffer == BufferKind::Fault) {
      require(hasChecks, "passes the record of faults, but its target lists no checks");
      require(manifest.exprs.constantValue(pointer.offset) == 0,
              "points past the start of the record of faults");
    }
  }

  void checkWindows(const TensorMap &map) const {
    require(map.windows.size() + 2 == map.extents.size() && map.box.size() == 2,
            "has an im2col map without a window for each spatial axis and a box of two extents");
    for (const TensorMap::Window &window : map.windows) {
      check(std::array{window.lower, window.upper});
      requireRange("a window's stride of", window.stride, 1, 8);
    }
  }

  void check(const TensorMap &map) const {
    check(map.base);
    check(map.extents);
    check(map.byteStrides);
    requireRange("a tensor map of rank", map.extents.size(), 1, TensorMap::maxRank);
    bool isIm2col = !map.windows.empty();
    if (isIm2col)
      checkWindows(map);
    require((isIm2col || map.box.size() == map.extents.size()) &&
                map.byteStrides.size() + 1 == map.extents.size(),
            "has a tensor map whose extents, strides and box differ in rank");
    require(bitWidth(map.type) >= 8, "has a tensor map of elements smaller than a byte");
    for (size_t axis = 0; axis < map.box.size(); ++axis)
      requireRange("a box extent of", map.box[axis], 1, isIm2col && axis == 1 ? 1024 : 256);
    int64_t rowBytes = byteSize(map.type, map.box[0]), swizzle = map.swizzleBytes;
    require(swizzle == 0 || swizzle == 32 || swizzle == 64 || swizzle == 128,
            "has a swizzle other than 0, 32, 64 or 128");
    require(rowBytes % 16 == 0 && (swizzle == 0 || rowBytes <= swizzle),
            "has a box whose rows are not a multiple of 16 bytes within the swizzle");
    int64_t promotion = map.l2PromotionBytes;
    require(promotion == 0 || promotion == 64 || promotion == 128 || promotion == 256,
            "has an L2 promotion other than 0, 64, 128 or 256");
  }

  const Manifest &manifest;
  std::string place;
  size_t kernelCount = 0, areaCount = 0;
  bool hasChecks = false;
};

} // namespace

void validateManifest(const Manifest &manifest) { Validator(manifest).run(); }

void findUnforeseen(const Manifest &manifest, std::vector<bool> &found) {
  for (const Expr &expr : manifest.exprs.all().subspan(found.size()))
    found.push_back(expr.isBinary() ? found[expr.a] || found[expr.b]
                                    : expr.op == ExprOp::Symbol && manifest.symbols[expr.a].setBy);
}

bool needsAllocator(const Manifest &manifest, const TargetPlan &plan) {
  std::vector<bool> unforeseen;
  findUnforeseen(manifest, unforeseen);
  return !plan.areas.empty() || std::ranges::any_of(manifest.outputs, [&](const Tensor &output) {
    return std::ranges::any_of(output.shape, [&](ExprId id) { return unforeseen[size_t(id)]; });
  });
}

} // namespace warpsmith::runtime
