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

struct LaunchShape {
  int warps;
  /// In clusters.
  Dim grid;
  int cluster = 1;
  int blocksPerSm = 1;
};

struct Role {
  int groups = 1;
  int warps = 1;
  std::optional<int> registers;
  bool single = false;
};

/// Where a gather or scatter goes. Without a condition, it always does.
struct Place {
  mlir::Value offset, condition;
};

class KernelBuilder : public mlir::ImplicitLocOpBuilder {
public:
  KernelBuilder(const Problem &problem, mlir::ModuleOp module, llvm::StringRef name);

  tile::KernelOp op() const { return kernel; }
  void launch(const LaunchShape &shape);
  static Dim smCount() { return Dim::symbol(tile::KernelOp::smCountSymbol); }

  // Arguments
  mlir::Value buffer(const Memory &memory);
  mlir::Value tensorMap(const Memory &memory, const Dim &offset, llvm::ArrayRef<Dim> extents,
                        llvm::ArrayRef<Dim> strides, tile::SmemType tile);

  // Structure
  Dim clusterIndex();
  Dim rank();
  void roles(llvm::function_ref<void()> body);
  void role(const Role &role, llvm::function_ref<void(Dim group)> body);
  void work(const Dim &count, bool alternating, llvm::function_ref<void(Dim item)> body);
  Values loop(const Dim &first, const Dim &end, mlir::ValueRange carried,
              llvm::function_ref<Values(Dim index, mlir::ValueRange carried)> body);
  void loop(const Dim &first, const Dim &end, llvm::function_ref<void(Dim index)> body);
  void when(mlir::Value condition, llvm::function_ref<void()> body);
  Values choose(mlir::Value condition, llvm::function_ref<Values()> then,
                llvm::function_ref<Values()> otherwise);
  void sync(tile::SyncScope scope) { tile::SyncOp::create(*this, scope); }

  /// Where `condition` holds, reports `value` as a fault of the manifest's check `number - 1`.
  void fault(mlir::Value condition, const Dim &number, mlir::Value value);

  // Rings
  Values acquire(mlir::Value ring) { return tile::AcquireOp::create(*this, ring).getTiles(); }
  void commit(mlir::Value ring) { tile::CommitOp::create(*this, ring); }
  Values wait(mlir::Value ring) { return tile::WaitOp::create(*this, ring).getTiles(); }
  void release(mlir::Value ring) { tile::ReleaseOp::create(*this, ring); }

  // Shared tiles
  mlir::Value reuse(mlir::Value memory, tile::SmemType type, int byteOffset = 0);
  mlir::Value subview(mlir::Value tile, const Dim &row, const Dim &column, tile::Point shape);
  mlir::Value load(mlir::Value tile, tile::Point origin, const tile::Layout &layout,
                   mlir::Value rank = {});

  // Fragments. Inside the lambdas, `Indices::row()` and `column()` are the element's.
  using Scalars = mlir::ValueRange;
  mlir::Value map(const tile::Layout &layout, mlir::ValueRange inputs,
                  llvm::function_ref<mlir::Value(Scalars)> body);
  mlir::Value fill(const tile::Layout &layout, mlir::TypedAttr value);
  mlir::Value add(mlir::Value left, mlir::Value right);
  mlir::Value slice(mlir::Value frag, tile::Point origin, tile::Point shape);
  mlir::Value gather(const Memory &memory, const tile::Layout &layout, int vector,
                     mlir::ValueRange inputs, llvm::function_ref<Place(Scalars)> place);
  void scatter(mlir::Value frag, const Memory &memory, int vector, mlir::ValueRange inputs,
               llvm::function_ref<Place(Scalars)> place);
  /// Either condition may be null, for true.
  mlir::Value both(mlir::Value a, mlir::Value b);

  Indices indices;

private:
  mlir::Value argument(mlir::Type type, mlir::Attribute source);
  tile::MemoryAttr sourceOf(const Memory &memory);
  mlir::Value enterIndexedRegion(mlir::Region &region);
  Scalars enterScalarRegion(mlir::Region &region, const tile::Layout &layout,
                            mlir::ValueRange inputs);
  void yield(Place place);

  tile::KernelOp kernel;
};

inline tile::Layout layoutOf(mlir::Value frag) {
  return mlir::cast<tile::FragType>(frag.getType()).getLayout();
}

} // namespace warpsmith::schedules
