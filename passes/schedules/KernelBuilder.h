// Builds one `tile.kernel`. Arguments appear as the schedule asks for them, and regions are
// lambdas, so that a schedule reads like the kernel's pseudocode.

#pragma once

#include "dialects/tile/TileOps.h"
#include "passes/schedules/Indices.h"
#include "passes/schedules/Schedule.h"

namespace warpsmith::schedules {

using Values = llvm::SmallVector<mlir::Value, 4>;

/// The type that holds an element in a kernel: signless, and a whole byte for a boolean.
mlir::Type storageType(mlir::Type element);

/// A buffer that the launch plan provides.
struct Memory {
  tile::MemoryKind kind;
  unsigned index = 0;
  mlir::Type elementType;
  Dim elementCount;

  static Memory operand(mlir::Operation *op, unsigned index);
  static Memory result(mlir::Operation *op, unsigned index);
  int elementBits() const { return elementType.getIntOrFloatBitWidth(); }
  /// Rounded up.
  int elementBytes() const { return (elementBits() + 7) / 8; }
};

/// Stages of shared tiles, which a producer fills and consumers read in turn.
struct Ring {
  mlir::ImplicitLocOpBuilder *builder = nullptr;
  mlir::Value value;

  Values acquire() const { return tile::AcquireOp::create(*builder, value).getTiles(); }
  void commit() const { tile::CommitOp::create(*builder, value); }
  Values wait() const { return tile::WaitOp::create(*builder, value).getTiles(); }
  void release() const { tile::ReleaseOp::create(*builder, value); }
  void close() const { tile::CloseOp::create(*builder, value); }
};

/// Visits what a loop or a branch carries of `state`, which is a value, a list of values, or a
/// struct whose `fields()` ties such members together. Null values are not carried.
template <typename State>
void forEachCarried(State &state, llvm::function_ref<void(mlir::Value &)> visit) {
  if constexpr (std::is_same_v<State, Values>)
    llvm::for_each(state, visit);
  else if constexpr (!std::is_same_v<State, mlir::Value>)
    std::apply([&](auto &...fields) { (forEachCarried(fields, visit), ...); }, state.fields());
  else if (state)
    visit(state);
}

/// Where a gather or scatter goes. Without a condition, it always does.
struct Place {
  mlir::Value offset, condition;
};

inline tile::Layout layoutOf(mlir::Value frag) {
  return mlir::cast<tile::FragType>(frag.getType()).getLayout();
}

class KernelBuilder : public mlir::ImplicitLocOpBuilder {
public:
  KernelBuilder(const Problem &problem, mlir::ModuleOp module, llvm::StringRef name);

  tile::KernelOp op() const { return kernel; }
  static Dim smCount() { return Dim::symbol(tile::KernelOp::smCountSymbol); }

  // Arguments
  mlir::Value buffer(const Memory &memory);
  mlir::Value tensorMap(const Memory &memory, const Dim &offset, llvm::ArrayRef<Dim> extents,
                        llvm::ArrayRef<Dim> strides, tile::SmemType tile,
                        tile::CornersAttr corners = {});
  /// Makes the loader refuse a run in which `value` does not fit in 32 bits.
  void requireFitsI32(const Dim &value) { indices.i32(value); }

  // Structure
  Dim clusterIndex();
  Dim rank();
  /// Builds the region of `op`, whose argument lies in `[0, count)`.
  void fillIndexed(mlir::Operation *op, const Dim &count, llvm::function_ref<void(Dim)> body);
  void work(const Dim &count, bool alternating, llvm::function_ref<void(Dim item)> body);
  void loop(const Dim &first, const Dim &end, llvm::function_ref<void(Dim index)> body);
  /// `body(index, state)` returns the next state.
  template <typename State>
  State loop(const Dim &first, const Dim &end, const State &initial, auto body) {
    auto step = [&](Dim index, mlir::ValueRange carried) {
      return flatten<State>(body(std::move(index), refill(initial, carried)));
    };
    return refill(initial, emitLoop(first, end, flatten(initial), step));
  }
  void when(mlir::Value condition, llvm::function_ref<void()> body);
  /// The state that one of two branches returns.
  auto choose(mlir::Value condition, auto then, auto otherwise) {
    decltype(then()) state;
    Values chosen = emitChoice(
        condition, [&] { return flatten(state = then()); }, [&] { return flatten(otherwise()); });
    return refill(state, chosen);
  }
  /// Runs `body` in the last of `arrivals` blocks to reach one of the kernel's `counters`.
  void whenLast(const Dim &counters, const Dim &counter, const Dim &arrivals,
                llvm::function_ref<void()> body);
  void sync(tile::SyncScope scope) { tile::SyncOp::create(*this, scope); }

  /// Where `condition` holds, reports `value` as a fault of the manifest's check `number - 1`.
  void fault(mlir::Value condition, const Dim &number, mlir::Value value);

  // Shared tiles
  /// A stage of a TMA ring is free once `consumers` warps have released it.
  Ring ring(tile::RingType type, int consumers = 0, bool multicast = false);
  mlir::Value alloc(tile::SmemType type) { return tile::AllocOp::create(*this, type, nullptr); }
  mlir::Value reuse(mlir::Value memory, tile::SmemType type, int byteOffset = 0);
  mlir::Value subview(mlir::Value tile, const Dim &row, const Dim &column, tile::Point shape);
  mlir::Value load(mlir::Value tile, tile::Point origin, const tile::Layout &layout,
                   mlir::Value rank = {});

  // Fragments. Inside the lambdas, `Indices::row()` and `column()` are the element's.
  using Scalars = mlir::ValueRange;
  mlir::Value map(const tile::Layout &layout, mlir::ValueRange inputs,
                  llvm::function_ref<mlir::Value(Scalars)> body);
  /// The arithmetic `Op` on each pair of elements.
  template <typename Op>
  mlir::Value apply(mlir::Value left, mlir::Value right) {
    return map(layoutOf(left), {left, right},
               [&](Scalars x) { return Op::create(*this, x[0], x[1]); });
  }
  mlir::Value fill(const tile::Layout &layout, mlir::TypedAttr value);
  mlir::Value zeros(const tile::Layout &layout) { return fill(layout, getF32FloatAttr(0)); }
  /// Combines the elements of each row.
  mlir::Value reduce(mlir::arith::AtomicRMWKind kind, mlir::Value frag, bool acrossCluster = false);
  mlir::Value combine(mlir::arith::AtomicRMWKind kind, mlir::Value left, mlir::Value right);
  mlir::Value add(mlir::Value left, mlir::Value right);
  mlir::Value slice(mlir::Value frag, tile::Point origin, tile::Point shape);
  mlir::Value gather(const Memory &memory, const tile::Layout &layout, int vector,
                     mlir::ValueRange inputs, llvm::function_ref<Place(Scalars)> place);
  tile::ScatterOp scatter(mlir::Value frag, const Memory &memory, int vector,
                          mlir::ValueRange inputs, llvm::function_ref<Place(Scalars)> place);
  /// Shared arrays. A gather may read that of another block, and a scatter skips the elements
  /// where a guard is negative.
  mlir::Value allocArray(mlir::Type element, int count);
  mlir::Value gatherShared(mlir::Value array, const tile::Layout &layout, int vector,
                           const Dim &offset, const std::optional<Dim> &rank = {});
  void scatterShared(mlir::Value frag, mlir::Value array, int vector, const Dim &offset,
                     llvm::ArrayRef<Dim> guards = {});
  /// Starts to fill a tile of `ring`, each vector from the place that the callback gives it.
  void copyGather(const Memory &memory, int vector, mlir::Value tile, Ring ring,
                  llvm::function_ref<Place()> place);
  /// Either condition may be null, for true.
  mlir::Value both(mlir::Value a, mlir::Value b);

  const Problem &problem;
  Indices indices;
  const bool allowsTf32;

private:
  template <typename State>
  static Values flatten(State state) {
    Values values;
    forEachCarried(state, [&](mlir::Value &value) { values.push_back(value); });
    return values;
  }
  template <typename State>
  static State refill(State state, mlir::ValueRange values) {
    auto next = values.begin();
    forEachCarried(state, [&](mlir::Value &value) { value = *next++; });
    return state;
  }
  Values emitLoop(const Dim &first, const Dim &end, mlir::ValueRange carried,
                  llvm::function_ref<Values(Dim, mlir::ValueRange)> body);
  Values emitChoice(mlir::Value condition, llvm::function_ref<Values()> then,
                    llvm::function_ref<Values()> otherwise);
  mlir::Value argument(mlir::Type type, mlir::Attribute source);
  Scalars enterScalarRegion(mlir::Region &region, tile::Point shape, mlir::ValueRange inputs);
  void yield(Place place);

  tile::KernelOp kernel;
};

} // namespace warpsmith::schedules
