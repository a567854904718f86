// A bundle's manifest.json as plain structs: the model's interface and, for each target, its
// kernels and launch plan. docs/reference/bundle-format.md describes the file.

#pragma once

#include "runtime/Expr.h"
#include "support/ElementType.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <variant>

namespace warpsmith::runtime {

/// A dynamic dimension. It takes its value from an input axis whose extent is the symbol itself,
/// or the symbol plus or times terms that are already known, unless the run itself sets it.
struct Symbol {
  std::string name;
  int64_t min = 0, max = 0; ///< both inclusive
  /// For a symbol that a `Read` or a `Loop` sets: the node of the model that needs it.
  std::optional<std::string> setBy;
};

/// A further condition on the caller's shapes and strides.
struct Constraint {
  enum class Relation { Equal, LessEqual, MultipleOf };
  Relation relation = Relation::Equal;
  ExprId lhs{}, rhs{};
  /// What must hold, in the model's words. A refusal adds both values.
  std::string message;
};

constexpr size_t maxRank = 16;

/// An input or output.
struct Tensor {
  std::string name;
  ElementType type{};
  std::vector<ExprId> shape;
  /// The strides that the caller's tensor must have, in elements; none means dense and row-major.
  /// An axis whose entry is its own `inputStride` or `outputStride` accepts any.
  std::vector<ExprId> strides;
  /// Of the first element, in bytes. The loader copies a dense tensor that is less aligned.
  int64_t alignment = 16;
  /// For an output: the input whose buffer the caller may pass for it too.
  std::optional<uint32_t> mayShareInput;
  /// For the input that holds the caches' length: the greatest that their buffers allow.
  std::optional<ExprId> greatestValue;
};

/// A dense tensor in weights.safetensors. On the device it is aligned to `bufferAlignment`.
struct Weight {
  std::string name;
  ElementType type{};
  std::vector<int64_t> shape;
  /// The CRC-32C of its bytes. Format version 1 has none.
  std::optional<uint32_t> crc32c;
};

/// Kernels may assume this alignment, in bytes, of the workspace and of each weight.
constexpr int64_t bufferAlignment = 256;

/// What ptxas reported. Sizes are in bytes.
struct KernelResources {
  int64_t registers = 0, spillStores = 0, spillLoads = 0, stack = 0, staticShared = 0;
  std::vector<std::string> remarks;
};

/// One candidate or a group of them, such as "120 more of wgmma".
struct Loser {
  std::string candidate, reason;
};

/// Why a kernel was chosen, in words.
struct Explanation {
  std::string bucket, reason, budget;
  std::vector<std::string> notes;
  std::vector<Loser> losers;
};

/// One entry, stored as TARGET/NAME.cubin and TARGET/NAME.ptx.
struct Kernel {
  std::string name;
  std::string opKind, candidate, tier;
  std::string mma; ///< the MMA instruction; empty if there is none
  int64_t blockSize = 0;
  int64_t dynamicShared = 0;
  /// Blocks per cluster, along x. The loader passes it at launch when it is above 1.
  int64_t clusterSize = 1;
  KernelResources resources;
  std::string cubinSha256, ptxSha256;
  std::optional<Explanation> explanation;
};

/// A condition that kernels test as they run. Its fault reads `before`, the value, then `after`.
struct Check {
  std::string before, after;
  /// The value is the bits of a double, not an integer.
  bool isFloat = false;
};

/// `Fault` is a record of two i64, `check` and `value`, aligned to 16 bytes. A thread whose check
/// fails reads `check` and, if that is 0, writes both with one store. `check` is then 1 + a
/// position in `TargetPlan::checks`.
enum class BufferKind { Input, Output, Weight, Workspace, Fault, Area };

/// An address, passed to a kernel as 64 bits.
struct Pointer {
  BufferKind buffer = BufferKind::Workspace;
  uint32_t index = 0; ///< into the manifest's inputs, outputs or weights, or the plan's areas
  ExprId offset{};    ///< in bytes
};

struct Scalar {
  ElementType type = ElementType::I32; ///< I32 or I64; a value that does not fit is refused
  ExprId value{};
};

/// A tensor map, passed by value. As in the driver's call, the innermost axis comes first. Reads
/// out of range give zero.
struct TensorMap {
  static constexpr size_t maxRank = 5;

  /// Where a filter's first tap goes along one spatial axis: from `lower` to extent - 1 + `upper`,
  /// in steps of `stride`.
  struct Window {
    ExprId lower{}, upper{};
    int64_t stride = 1;
  };

  Pointer base;
  ElementType type{};
  std::vector<ExprId> extents;
  std::vector<ExprId> byteStrides; ///< of every axis but the innermost
  std::vector<int64_t> box;
  int64_t swizzleBytes = 0;     ///< 0, 32, 64 or 128
  int64_t l2PromotionBytes = 0; ///< 0, 64, 128 or 256
  /// None for a tiled map. An im2col map has one for each axis between the channels and the images,
  /// and its `box` is the channels of a pixel and the number of pixels.
  std::vector<Window> windows;
};

using Argument = std::variant<Scalar, Pointer, TensorMap>;

/// Skipped, with its arguments unevaluated, when the grid is empty.
struct Launch {
  uint32_t kernel = 0; ///< into `TargetPlan::kernels`
  std::array<ExprId, 3> grid{ExprId::One, ExprId::One, ExprId::One};
  /// The kernel executes `griddepcontrol.wait`, so it may start before the previous one has ended.
  bool dependent = false;
  std::vector<Argument> arguments;
};

/// Fills memory with zeros.
struct Clear {
  Pointer start;
  ExprId bytes{};
};

using Step = std::variant<Launch, Clear>;

struct Variant {
  ExprId guard = ExprId::One;
  std::vector<Step> steps;
};

struct Copy {
  Pointer to, from;
  ExprId bytes{};
};

/// Waits for the launches so far, gives a symbol the i64 at `source`, and checks the constraints.
struct Read {
  uint32_t symbol = 0;
  Pointer source;
  std::vector<Constraint> constraints;
};

/// Repeats the next `length` operations. The symbol counts the rounds that have ended.
struct Loop {
  uint32_t symbol = 0, length = 0;
  ExprId count{};
  /// A byte that is read back before each round, and ends the loop early if it is 0.
  std::optional<Pointer> condition;
  std::vector<Copy> before, afterEach, after;
  /// Checked before each round, and at the end.
  std::vector<Constraint> bodyConstraints, constraints;
};

using Control = std::variant<Read, Loop>;

inline uint32_t symbolOf(const Control &control) {
  return std::visit([](const auto &each) { return each.symbol; }, control);
}

/// In words: what an operation contains, and why its consumers were not fused with it.
struct Fusion {
  std::string holds;
  std::vector<std::string> boundaries;
};

/// One op-kind of the fused graph. The first variant whose guard is not 0 runs; one must.
struct Operation {
  std::string name;
  std::vector<std::string> sourceNodes;
  std::vector<Variant> variants;
  /// For reports: the floating-point operations of its products, and the bytes of its tensors.
  std::optional<ExprId> flops, bytes;
  std::optional<Fusion> fusion;
  /// What the host does, in an operation that has no steps.
  std::optional<Control> control;

  bool readsBack() const {
    const Loop *loop = control ? std::get_if<Loop>(&*control) : nullptr;
    return loop ? loop->condition.has_value() : control.has_value();
  }
};

/// Picks the steps of a partial run. An empty one picks all.
using StepFilter = std::function<bool(const Operation &, const Step &)>;

struct TargetPlan {
  std::string target; ///< "sm_90a"
  std::vector<Kernel> kernels;
  ExprId workspaceBytes{};
  std::vector<Operation> operations;
  std::vector<Check> checks;
  /// The bytes of further pieces of workspace, which depend on symbols that the run sets.
  std::vector<ExprId> areas;

  bool hasControl() const {
    return std::ranges::any_of(operations, [](auto &each) { return each.control.has_value(); });
  }
  bool readsBack() const { return std::ranges::any_of(operations, &Operation::readsBack); }
};

struct Manifest {
  static constexpr int formatVersion = 3, oldestFormatVersion = 1;

  std::string producer;     ///< "warpsmith 0.1.0"
  std::string ptxasVersion; ///< "13.0.88"
  ExprTable exprs;
  std::vector<Symbol> symbols;
  std::vector<Constraint> constraints;
  std::vector<Tensor> inputs, outputs;
  /// The graph inputs that have an initializer, and were compiled as constants with its value.
  std::vector<std::string> foldedInputs;
  std::vector<Weight> weights;
  std::vector<TargetPlan> targets;
};

/// Parses and validates a manifest.
Manifest parseManifest(std::string_view json);
/// The same manifest always gives the same text.
std::string printManifest(const Manifest &manifest);
/// Gives that text to `sink` in pieces.
void printManifest(const Manifest &manifest, const std::function<void(std::string_view)> &sink);
/// Whether `json` claims to be a manifest, of any version and however damaged.
bool isManifest(std::string_view json);
/// Refuses a manifest that refers to what it does not hold, or that breaks a limit of the format.
void validateManifest(const Manifest &manifest);

/// Extends `found` to say of each expression whether it mentions a symbol that the run sets.
void findUnforeseen(const Manifest &manifest, std::vector<bool> &found);
/// Whether the size of an output or of the workspace depends on such a symbol.
bool needsAllocator(const Manifest &manifest, const TargetPlan &plan);

/// An expression as a person would write it: "batch * (seq + 1)".
std::string printExpr(const Manifest &manifest, ExprId id);

} // namespace warpsmith::runtime
