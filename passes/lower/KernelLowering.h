// The state of `tile-to-nvvm` while it writes one thread's program for a tile kernel. There is one
// `lower` overload per op; the Lower*.cpp files hold them by topic.

#pragma once

#include "arch-tables/Target.h"
#include "dialects/tile/TileOps.h"
#include "passes/lower/ThreadValues.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace warpsmith::lower {

/// The part of an element's coordinates that depends on the thread.
struct ThreadPoint {
  Int row, column;

  Int operator[](tile::Axis axis) const { return axis == tile::Axis::Row ? row : column; }
};

/// The registers of one mma.sync, and where its 16 x 8 sums lie in the accumulator.
struct MmaAtom {
  tile::Point origin;
  Values left, right, sums;

  static constexpr int sumCount = 4;
  /// The structure in which the instruction gives its new sums.
  mlir::Type resultType() const;
};

/// A tile value becomes a list of thread values:
///
///   scalar, buffer, tensor map         itself, or its address
///   smem, tmem                         its address
///   view                               address, outer extent, inner extent, pitch, step
///   frag, pending                      its registers, with narrow ones packed if they fill i32s
class KernelLowering {
public:
  explicit KernelLowering(tile::KernelOp kernel);

  /// Builds the kernel's `llvm.func` in front of it.
  mlir::LogicalResult run();

private:
  /// The warps that run the ops being lowered.
  struct Group {
    mlir::Value index, thread;
    int warps = 0, count = 1;
    /// The named barriers of group 0, of all groups together, and of group 0's turn.
    int barrier = 0, roleBarrier = 0, turnBarrier = 0;

    int threads() const { return warps * tile::warpSize; }
  };

  /// A place in a ring, in two variables that LLVM promotes to registers.
  struct Cursor {
    mlir::Value stage, parity;
  };
  struct Ring;
  /// What the threads at the ends of a ring do in each of its steps, but for moving their cursors.
  struct RingKind {
    using Step = void (*)(KernelLowering &self, Ring &ring);
    Step acquire, commit, wait, release;
  };
  static const RingKind cpAsyncRing, tmaRing;
  /// A TMA ring as a role fills it with cp.async.
  static const RingKind gatheredRing;
  /// A TMA ring as tcgen05 reads it, and rings in tensor memory that it fills and that it reads.
  static const RingKind factorRing, sumRing, operandRing;
  struct Ring {
    const RingKind *kind;
    int stages;
    /// Where each tile starts within a stage, and where the next stage does.
    llvm::SmallVector<int> offsets;
    /// How many groups have a ring of their own, and how far apart those are.
    int groups = 1, groupPitch = 0;
    /// Where its mbarriers lie. A cp.async ring has none.
    std::optional<uint32_t> barriers;
    /// The bytes and the arrivals that fill a stage, and the arrivals that free it.
    int bytes = 0, commits = 1, releases;
    bool multicast = false;
    /// Whether it is a TMA ring of which cp.async fills a tile.
    bool isGathered = false;
    /// Whether the second block of a pair tells the first when its own stage is full.
    bool isRelayed = false;
    /// Whether a peer or the tensor cores free its stages.
    bool isFreedFromAfar = false;
    /// The next stage to acquire, to wait for, and to release.
    Cursor filling, reading, releasing;
  };

  // TileToNvvm.cpp
  mlir::LLVM::LLVMFuncOp declareFunction();
  void lowerBlock(mlir::Block &block);
  void lowerOp(mlir::Operation *op);
  Values flatten(mlir::ValueRange values);
  void unflatten(mlir::ValueRange values, mlir::ValueRange flat);
  mlir::Value get(mlir::Value value) { return lowered.at(value).front(); }
  Int getInt(mlir::Value value) { return {builder, get(value)}; }
  void set(mlir::Value value, mlir::Value to) { lowered[value] = {to}; }
  /// A fragment's registers as values of `type`, and back from any type.
  Values getAs(mlir::Value frag, mlir::Type type);
  Values getElements(mlir::Value frag);
  void setRegisters(mlir::Value frag, mlir::ValueRange registers);
  Int constant(int64_t value) { return {builder, value}; }

  // LowerStructure.cpp
  void lower(mlir::scf::ForOp op);
  void lower(mlir::scf::IfOp op);
  void lower(tile::RolesOp op);
  void lower(tile::WorkOp op);
  void lower(tile::ClusterIndexOp op);
  void lower(tile::RankOp op);
  void lower(tile::SyncOp op);
  void lower(tile::TurnOp op);
  void lower(tile::TicketOp op);
  void lowerWithOwnAddresses(mlir::Block &block);
  void lowerRoles(llvm::ArrayRef<tile::RoleOp> roles, Int warp, int firstWarp);
  void setRegisterCount(int count);
  void lowerRole(tile::RoleOp role, Int warp, int firstWarp);
  void inOneThread(Int isChosenWarp, llvm::function_ref<void()> body);
  void sync(tile::SyncScope scope);
  void passTurn();
  Int thread() { return {builder, group.thread}; }
  Int clusterIndex();
  Int rank();
  ThreadPoint threadPoint(const tile::Layout &layout);
  /// Whether this thread is the first of those that hold the same elements; null if none do.
  mlir::Value isFirstHolder(const tile::Layout &layout);

  // LowerLaunch.cpp
  void lower(tile::GridDepOp op);
  void lower(tile::PrefetchOp op);
  void lower(tile::LeaveOp op);
  void lower(tile::FaultOp op);
  /// Whether a buffer that this kernel only reads stays as it is from the kernel's start.
  bool isReadOnly(mlir::Value buffer);

  // LowerRings.cpp
  void lower(tile::RingOp op);
  void lower(tile::AcquireOp op);
  void lower(tile::CommitOp op);
  void lower(tile::WaitOp op);
  void lower(tile::ReleaseOp op);
  void lower(tile::SkipOp op);
  void lower(tile::CloseOp op);
  void addRing(mlir::Value value, Ring ring);
  const RingKind &kindOf(mlir::Operation *step);
  void initializeBarriers(Int warp);
  bool mayLoadFromTmaStage(mlir::Operation &op);
  void finishLoads();
  void awaitReleases(tile::RoleOp role);
  Int read(mlir::Value variable);
  void step(const Cursor &cursor, int stages);
  void bindStage(mlir::Value ring, const Cursor &cursor, mlir::ValueRange tiles);
  mlir::Value fullBarrier(Ring &ring, Int stage);
  mlir::Value emptyBarrier(Ring &ring, Int stage);
  void awaitFull(Ring &ring);
  void awaitEmpty(Ring &ring);
  void waitForParity(mlir::Value barrier, Int parity);

  // LowerShared.cpp
  void lower(tile::AllocOp op);
  void lower(tile::ReuseOp op);
  void lower(tile::SubviewOp op);
  void lower(tile::LoadOp op);
  void lower(tile::StoreOp op);
  void lower(tile::GatherSharedOp op);
  void lower(tile::ScatterSharedOp op);
  void lower(tile::PublishOp op);
  /// Makes the group's shared-memory stores visible to TMA and wgmma.
  void publish();
  /// This group's `bytes` of what was allocated for all groups at `offset`.
  mlir::Value sharedAt(int offset, int bytes);
  /// The address of every `vector`th register of `layout` in `tile`.
  Values sharedAddresses(mlir::Value tile, const tile::Layout &layout, int vector,
                         tile::Point origin = {});

  // LowerGlobal.cpp
  void lower(tile::FetchOp op);
  void lower(tile::GatherOp op);
  void lower(tile::ScatterOp op);
  void lower(tile::ViewOp op);
  void lower(tile::CopyOp op);
  void lower(tile::CopyWindowsOp op);
  void lower(tile::CopyGatherOp op);
  void lower(tile::CopyRowsOp op);
  void lower(tile::CopyOutOp op);
  void lower(tile::DrainOp op);
  /// A thread's share of the copy of a tile. The layout's columns are the contiguous axis.
  struct CopyShare {
    tile::SmemType tile;
    int vector;
    tile::Layout layout;
    Values destinations;
    ThreadPoint mine;
  };
  CopyShare shareCopy(mlir::Value tile, int vector);
  CopyShare shareCopy(mlir::Value tile, int vector, const tile::Layout &layout);
  /// `locate` gives the address of a thread's vector, and how many of its bytes are there, or as an
  /// i1 whether all are.
  void copyWithThreads(const CopyShare &share,
                       llvm::function_ref<std::pair<mlir::Value, Int>(int index)> locate);
  void copyFromView(tile::CopyOp op);
  /// With `offsets`, in im2col mode.
  void requestBox(mlir::Value map, mlir::ValueRange coordinates, mlir::ValueRange offsets,
                  mlir::Value panel, mlir::Value ring, bool multicast);
  void forEachPanel(mlir::Value tile, mlir::ValueRange coordinates,
                    llvm::function_ref<void(mlir::Value, mlir::ValueRange)> transfer);

  // LowerMma.cpp
  void lower(tile::MmaOp op);
  void lower(tile::AwaitOp op);
  void lower(tile::PinOp op);
  void lower(tile::ScheduleBarrierOp op);
  /// `multiply` gives the structure of an atom's new sums. `sums` may be null.
  void multiplyAtoms(mlir::Value left, mlir::Value right, mlir::Value sums, mlir::Value result,
                     llvm::function_ref<mlir::Value(const MmaAtom &)> multiply);
  void lowerWarpgroupProduct(tile::MmaOp op);
  /// A shared address as the first field of a descriptor has it.
  Int descriptorStart(mlir::Value pointer);
  mlir::Value descriptor(mlir::Value tile, tile::Point origin);

  // LowerTmem.cpp
  void lower(tile::TmemMmaOp op);
  void lower(tile::TmemLoadOp op);
  void lower(tile::TmemStoreOp op);
  /// Visits the instructions that move `columns` columns of `tile`, from `first` on. Each has an
  /// address, and takes the next `words` registers.
  void forEachMove(mlir::Value tile, int first, int columns,
                   llvm::function_ref<void(mlir::Value address, int words)> move);

  // LowerTmemRings.cpp
  void lower(tile::TmemRingOp op);
  mlir::Value allocateTensorMemory(tile::TmemRingOp op);
  void freeTensorMemory(tile::TmemRingOp op);
  /// These order a thread's tcgen05 instructions with a barrier after them, and before them.
  void fenceBeforeSync();
  void fenceAfterSync();
  /// Whether two blocks multiply together. The first then issues the products of both.
  bool isPaired();
  mlir::NVVM::CTAGroupKind blockGroup();
  void inIssuingBlock(llvm::function_ref<void()> body);
  /// Arrives on `barrier`, in both blocks of a pair, when the products so far have finished.
  void arriveAfterProducts(mlir::Value barrier);
  /// Arrives on the issuing block's `barrier`, once for this warp's loads and stores.
  void arriveAfterMoves(mlir::Value barrier);

  // LowerQuantized.cpp
  void lower(tile::DequantizeOp op);
  void lower(tile::ScaledMmaOp op);
  void lower(tile::AdvanceOp op);
  /// A copy of a scalar op, in which floats of 8 bits or fewer are integers.
  Values lowerScalar(mlir::Operation &op, mlir::ValueRange operands);
  /// Each element of `frag`, repeated to fill a word of `wide`.
  Values widenScales(mlir::Value frag, mlir::FloatType wide, bool areFinite);
  mlir::Value multiplyFp8(tile::MmaOp op, const MmaAtom &atom);
  mlir::Value pickNibble(mlir::Value byte, mlir::Value offset);
  void storeNibble(mlir::Value buffer, mlir::Value offset, mlir::Value nibble,
                   mlir::Value condition);

  // LowerElementwise.cpp
  void lower(tile::MapOp op);
  void lower(tile::JoinOp op);
  void lower(tile::SliceOp op);
  void lower(tile::TransposeOp op);
  /// What a scalar region yields for every `vector`th register of `layout`.
  llvm::SmallVector<Values, 0> unroll(mlir::Block &body, mlir::ValueRange inputs,
                                      const tile::Layout &layout, int vector);

  // LowerReductions.cpp
  void lower(tile::ReduceOp op);
  void lower(tile::ReduceOwnOp op);
  void lower(tile::ReduceSegmentsOp op);
  void lower(tile::AnyOp op);
  void lower(tile::ScanOp op);
  /// `lanes` is a distance, a mask or a lane's number, by the kind.
  mlir::Value shuffle(mlir::NVVM::ShflKind kind, mlir::Value value, Int lanes);
  Values reduceInThread(mlir::arith::AtomicRMWKind kind, mlir::Value frag);
  void reduceAcrossWarps(tile::ReduceOp op, Values &rows);
  /// In a loop, keeps the next round from overwriting what slower warps are still reading.
  void syncIfRepeated(mlir::Operation *op);

  tile::KernelOp kernel;
  const Target &target;
  bool isDependent = kernel.isDependent();
  Builder builder;
  mlir::Value sharedBase;
  Group group;
  /// Named barrier 0 is the block's.
  int nextBarrier = 1;
  llvm::DenseMap<mlir::Value, Values> lowered;
  llvm::MapVector<mlir::Value, Ring> rings;
  /// For the pointers whose `descriptorStart` is cheaper to find from their ring's.
  llvm::DenseMap<mlir::Value, mlir::Value> descriptorStarts;
};

} // namespace warpsmith::lower
