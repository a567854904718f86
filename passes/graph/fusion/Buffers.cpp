// The backward step of planning. Every tensor learns which kernels read it and at which indices.
// A floating tensor hands those reads on to its operands, unless storing it is cheaper than
// recomputing it. So costly work is emitted once, and only work of bounded size is repeated.

#include "passes/graph/fusion/Convolution.h"
#include "passes/graph/fusion/KernelSize.h"
#include "passes/graph/fusion/Plan.h"

#include <numeric>

using namespace mlir;

namespace warpsmith::graph {
namespace {

/// How often a kernel reads the elements of a tensor.
enum class Coverage : uint8_t { AllOnce, AtMostOnce, Repeated };

struct Read {
  Kernel *kernel;
  Dims index;
  Coverage coverage = Coverage::AllOnce;
  /// The number of floating ops on the way.
  unsigned depth = 0;
};

/// The work for one element of a floating tensor, if nothing above it is stored. Sharing is
/// ignored, and the counts saturate.
struct Cost {
  static constexpr unsigned cheapOps = 64;

  unsigned ops = 0;
  /// Of tensors as large as this one.
  unsigned loads = 0;

  bool isExpensive() const { return ops > cheapOps; }
  void add(Cost other) {
    ops = std::min(ops + other.ops, cheapOps + 1);
    loads = std::min(loads + other.loads, 2U);
  }
};

Cost costOf(MapOp map) {
  Cost cost;
  for (Operation &op : map.getBody()->without_terminator()) {
    // Repeating a root, as a batch norm does for each channel, costs less than another launch.
    unsigned slow = isa<math::SqrtOp, math::RsqrtOp>(op) ? Cost::cheapOps / 4 : Cost::cheapOps + 1;
    cost.add({.ops = isSlow(op) ? slow : !isa<arith::ConstantOp>(op)});
  }
  return cost;
}

class BufferChooser {
public:
  explicit BufferChooser(FusionPlan &plan) : plan(plan) {}

  void run() {
    for (Operation &op : plan.body.without_terminator())
      if (isFloating(&op))
        costs[op.getResult(0)] = estimate(&op);
    unsigned position = llvm::range_size(plan.body.without_terminator());
    for (Operation &op : llvm::reverse(plan.body.without_terminator())) {
      if (plan.isInsideAttention(&op))
        visitScore(&op);
      else if (isFloating(&op))
        visitFloating(&op, position);
      else if (auto scatter = dyn_cast<ScatterOp>(op))
        visitScatter(scatter);
      else if (!isPrimitive(&op))
        for (Value operand : op.getOperands())
          readBuffer(*plan.anchors[&op], operand, plan.getPlainBuffer(operand));
      else if (!isa<ConstantOp>(op))
        visitResident(&op);
      --position;
    }
  }

private:
  bool isFloating(Operation *op) const {
    return isPrimitive(op) && !isGiven(op->getResult(0)) && !plan.kernelOf(op->getResult(0));
  }

  Cost estimate(Operation *op) const {
    auto map = dyn_cast<MapOp>(op);
    Cost cost = map ? costOf(map) : Cost();
    for (Value operand : op->getOperands()) {
      bool isInlined = costs.contains(operand) && plan.buffersOf(operand).empty();
      cost.add(isInlined ? costs.lookup(operand) : Cost{.ops = 1, .loads = 1});
    }
    if (isa<IotaOp, ExtentOp>(op))
      cost.add({.ops = 1});
    // Irregular accesses count double.
    if (isa<ConcatOp, GatherOp, UnfoldOp>(op))
      cost.add({.ops = 2 * op->getNumOperands(), .loads = 2});
    if (isa<BroadcastOp>(op) && repeatsElements(op))
      cost.loads = 0;
    return cost;
  }

  static bool repeatsElements(Operation *broadcast) {
    return product(shapeOf(broadcast->getOperand(0))) != product(shapeOf(broadcast->getResult(0)));
  }

  // Handing reads on

  void addRead(Value tensor, const Read &read) {
    if (isGiven(tensor))
      return;
    SmallVector<Read, 1> &known = reads[tensor];
    auto *same = llvm::find_if(known, [&](const Read &other) {
      return other.kernel == read.kernel && other.index == read.index;
    });
    if (same == known.end()) {
      known.push_back(read);
      return;
    }
    same->coverage = std::max(same->coverage, read.coverage);
    same->depth = std::max(same->depth, read.depth);
  }

  /// A read at an index that is known only at run time, and so equals no other.
  Read unknownRead(Kernel &kernel, Value tensor, unsigned depth = 0) {
    Read read{&kernel, {}, Coverage::Repeated, depth};
    for (int64_t axis = 0; axis < rankOf(tensor); ++axis)
      read.index.push_back(Dim::coordinate(kernel.domain().size() + unknownCoordinates++));
    return read;
  }

  Buffer *readBuffer(Kernel &kernel, Value tensor, Buffer *buffer) {
    addRead(tensor, unknownRead(kernel, tensor));
    return buffer;
  }

  /// Records what computing the op's element at `read` reads in turn.
  void readOperands(Operation *op, Read read) {
    ++read.depth;
    OperandRange operands = op->getOperands();
    if (auto concat = dyn_cast<ConcatOp>(op)) {
      read.coverage = std::max(read.coverage, Coverage::AtMostOnce);
      for (Value part : operands) {
        addRead(part, read);
        read.index[concat.getAxis()] -= shapeOf(part)[concat.getAxis()];
      }
      return;
    }
    if (auto windows = dyn_cast<UnfoldOp>(op))
      return addRead(windows.getInput(), unknownRead(*read.kernel, windows.getInput(), read.depth));
    if (auto gather = dyn_cast<GatherOp>(op)) {
      addRead(gather.getSource(), unknownRead(*read.kernel, gather.getSource(), read.depth));
      operands = gather.getIndices();
    }
    if (isView(op))
      read.index = sourceIndex(op, read.index, read.kernel->ranges);
    if (isa<SliceOp>(op))
      read.coverage = std::max(read.coverage, Coverage::AtMostOnce);
    if (isa<BroadcastOp>(op) && repeatsElements(op))
      read.coverage = Coverage::Repeated;
    if (auto reduce = dyn_cast<ReduceOp>(op))
      read.index[reduce.getAxis()] = read.kernel->lastCoordinate();
    for (Value operand : operands)
      addRead(operand, read);
  }

  SmallVector<Read, 1> takeReads(Value tensor) { return std::move(reads[tensor]); }

  // Decisions

  void visitScatter(ScatterOp scatter) {
    Kernel &kernel = *plan.anchors[scatter];
    Read read{&kernel, coordinatesOf(kernel.domain())};
    readBuffer(kernel, scatter.getDest(), plan.getPlainBuffer(scatter.getDest()));
    addRead(scatter.getUpdates(), read);
    for (Value index : scatter.getIndices())
      addRead(index, read);
  }

  void visitResident(Operation *op) {
    Value tensor = op->getResult(0);
    Residence residence = *plan.findResidence(tensor);
    Kernel &kernel = *residence.kernel;
    for (const Read &read : takeReads(tensor)) {
      if (read.kernel == &kernel || !plan.buffersOf(tensor).empty())
        continue;
      if (isView(op) && !isUnwieldy(read.index))
        readOperands(op, read);
      else
        store(tensor);
    }
    if (plan.findOutputBeside(op))
      return;
    if (!isa<DotOp>(op))
      return readOperands(op, {&kernel, residence.index});
    if (Attention *attention = plan.findAttention(op))
      return visitAttention(kernel, *attention);
    GroupedProduct grouped = plan.grouped.lookup(op);
    for (Value list : {grouped.groups, grouped.runs})
      if (list)
        readBuffer(kernel, list, plan.getPlainBuffer(list));
    if (auto found = plan.quantized.find(op); found != plan.quantized.end())
      return visitQuantized(kernel, found->second, residence.index);
    kernel.factors.push_back(locateLeftFactor(kernel));
    kernel.factors.push_back(
        locateFactor(kernel, grouped.right ? grouped.right : op->getOperand(1)));
  }

  void visitQuantized(Kernel &kernel, const QuantizedProduct &product, const Dims &index) {
    for (Value matrix : product.getMatrices()) {
      if (!matrix)
        continue;
      bool isLeft = matrix == product.left || matrix == product.leftScales;
      kernel.factors.push_back(
          matrix == cast<DotOp>(kernel.anchor).getLhs() && !isCode(elementTypeOf(matrix))
              ? locateLeftFactor(kernel)
              : locateFactor(kernel, matrix,
                             /*inByteRows=*/isLeft && isCode(elementTypeOf(matrix))));
    }
    for (Value scales : product.sumScales)
      addRead(scales, {&kernel, index});
  }

  /// Codes are multiplied only along K, and copied in whole bytes.
  static bool hasByteRows(const Strided &matrix, Value tensor) {
    int64_t perByte = 8 / elementTypeOf(tensor).getIntOrFloatBitWidth();
    return (matrix.columnStride == 1 || shapeOf(tensor).back() == 1) &&
           std::gcd(matrix.offset.knownDivisor(), matrix.rowStride.knownDivisor()) % perByte == 0;
  }

  void visitAttention(Kernel &kernel, Attention &attention) {
    ArrayRef<Dim> batch = kernel.domain().drop_back(2);
    Dims index = reshapeIndex(coordinatesOf(batch), batch, shapeOf(attention.product).drop_back(2),
                              kernel.ranges);
    for (Value operand : attention.product.getOperands()) {
      Strided &matrix = kernel.factors.emplace_back(locateFactor(kernel, operand)).matrix;
      matrix.offset = kernel.ranges.simplify(matrix.offset.substituteCoordinates(index));
    }
    Strided &k = kernel.factors.back().matrix;
    std::swap(k.rowStride, k.columnStride);
    kernel.factors.push_back(locateFactor(kernel, cast<DotOp>(kernel.anchor).getRhs()));

    addRead(attention.scores, {&attention.region, attention.getScoreIndex(), Coverage::AtMostOnce});
    if (attention.lengths)
      readBuffer(attention.region, attention.lengths, plan.getPlainBuffer(attention.lengths));
  }

  /// Scores are never stored, and Q and K are read as factors.
  void visitScore(Operation *op) {
    for (const Read &read : takeReads(op->getResult(0)))
      if (!isa<DotOp>(op))
        readOperands(op, read);
  }

  void visitFloating(Operation *op, unsigned position) {
    Value tensor = op->getResult(0);
    SmallVector<Read, 1> all = takeReads(tensor);
    unsigned size = sizeOf(op);
    // Cheap work has a bounded size, so it may still join a full kernel.
    bool overfills = size > 0 && (costs.lookup(tensor).isExpensive() || size > Cost::cheapOps) &&
                     llvm::any_of(all, [&](const Read &read) {
                       return read.kernel->size + size > maxKernelSize;
                     });
    StringRef why = overfills ? tooLarge : whyStored(op, all);
    if (plan.buffersOf(tensor).empty() && why.empty()) {
      for (const Read &read : all) {
        read.kernel->size += size;
        readOperands(op, read);
      }
      return;
    }
    if (plan.buffersOf(tensor).empty())
      store(tensor);
    plan.whyApart[{tensor, nullptr}] = why.empty() ? "this result is stored anyway" : why;
    const Read *first = llvm::min_element(
        all, [](const Read &a, const Read &b) { return a.kernel->runsBefore(*b.kernel); });
    Read home;
    if (!all.empty() && !overfills && canHost(*first, all))
      home = {first->kernel, first->index};
    else
      home = {getPointwiseKernel(tensor, position, all.empty() ? nullptr : first->kernel),
              coordinatesOf(shapeOf(tensor))};
    plan.residences[tensor] = {.kernel = home.kernel, .index = home.index};
    home.kernel->size += size;
    readOperands(op, home);
  }

  /// Tensors of one shape that are ready and needed at the same times, as a sine and a cosine table
  /// are, share a kernel.
  Kernel *getPointwiseKernel(Value tensor, unsigned position, Kernel *firstReader) {
    unsigned level = plan.levels.lookup(tensor);
    Kernel *&producer = latestProducers[firstReader];
    if (firstReader && producer && producer->level == level &&
        producer->domain() == shapeOf(tensor) &&
        producer->size + sizeOf(tensor.getDefiningOp()) <= maxKernelSize / 2)
      return producer;
    return producer =
               &plan.kernels.emplace_back(Kernel{.ranges = plan.ranges.withDomain(shapeOf(tensor)),
                                                 .level = level,
                                                 .position = position});
  }

  /// Why a floating tensor is cheaper to store than to compute where it is read. Empty if it is
  /// not.
  StringRef whyStored(Operation *op, ArrayRef<Read> all) const {
    // The emitter recurses through floating ops.
    constexpr unsigned maxDepth = 200;
    if (llvm::any_of(all, [](const Read &r) { return r.depth > maxDepth || isUnwieldy(r.index); }))
      return tooLarge;
    Cost cost = isView(op) ? Cost() : costs.lookup(op->getResult(0));
    size_t repeated =
        llvm::count_if(all, [](const Read &read) { return read.coverage == Coverage::Repeated; });
    if (cost.isExpensive() && (all.size() > 1 || repeated > 0))
      return "this result is costly, and would be computed more than once";
    if (cost.loads > 1 && all.size() - repeated > 1)
      return "several readers would each have to gather, join or load this result's operands";
    if (!isView(op) && meetsItself(all))
      return "a reduction pairs this result's elements with each other";
    return "";
  }

  /// Whether a reduction repeats a tensor both along its rows and across them, as ranking does.
  static bool meetsItself(ArrayRef<Read> all) {
    auto isRepeated = [](const Read &read, bool alongRow) {
      auto staysPut = [&](const Dim &at) {
        return at.coordinateCount() < read.kernel->domain().size();
      };
      return read.coverage == Coverage::Repeated &&
             isa_and_present<ReduceOp>(read.kernel->anchor) &&
             alongRow == llvm::all_of(read.index, staysPut);
    };
    return llvm::any_of(all, [&](const Read &own) {
      return isRepeated(own, true) && llvm::any_of(all, [&](const Read &other) {
               return other.kernel == own.kernel && isRepeated(other, false);
             });
    });
  }

  /// The first reader can store a tensor on the side if it passes over every element once.
  static bool canHost(const Read &first, ArrayRef<Read> all) {
    return first.coverage == Coverage::AllOnce && !isUnwieldy(first.index) &&
           !isa_and_present<ScatterOp>(first.kernel->anchor) &&
           llvm::count_if(all, [&](const Read &read) { return read.kernel == first.kernel; }) == 1;
  }

  /// A resident is stored in the order in which its kernel computes it, whatever views came
  /// between. But among convolutions a map has its channels last, which its kernel's groups, phases
  /// or rows may not.
  Dim naturalLayout(Value tensor) const {
    const Residence *residence = plan.findResidence(tensor);
    bool isImage = hasConvolutions && tensor.getDefiningOp<MapOp>();
    return residence && !isImage ? residence->point : rowMajor(shapeOf(tensor));
  }

  Buffer *store(Value tensor) {
    const Residence *residence = plan.findResidence(tensor);
    if (naturalLayout(tensor) == rowMajor(shapeOf(tensor)))
      return plan.getPlainBuffer(tensor);
    ArrayRef<Dim> shape = residence->kernel->domain().drop_back(residence->isPerRow);
    return plan.getBuffer(tensor, typeOf(tensor).withShape(shape), residence->point);
  }

  using Fit = function_ref<std::optional<Strided>(const Dim &offset)>;

  /// The element and those that it is a view of, for as long as their indices stay short.
  static SmallVector<TensorElement> followViews(TensorElement element, const Ranges &ranges) {
    SmallVector<TensorElement> chain;
    while (!isUnwieldy(element.index)) {
      chain.push_back(element);
      Operation *op = element.tensor.getDefiningOp();
      if (!op || !(isView(op) || isUnpaddedUnfold(op)))
        break;
      element = {op->getOperand(0), isView(op) ? sourceIndex(op, element.index, ranges)
                                               : cast<UnfoldOp>(op).getSourceIndex(element.index)};
    }
    return chain;
  }

  /// The first buffer along a chain of views that fits, or else the one that its source would have.
  std::optional<Factor> findBuffer(Kernel &kernel, ArrayRef<TensorElement> chain, Fit fit) {
    for (const auto &[tensor, index] : chain) {
      for (Buffer *buffer : plan.buffersOf(tensor))
        if (std::optional<Strided> matrix = fit(buffer->layout.substituteCoordinates(index)))
          return Factor{readBuffer(kernel, tensor, buffer), *matrix};
      Operation *op = tensor.getDefiningOp();
      if (!isGiven(tensor) && !isView(op) && !isUnpaddedUnfold(op))
        if (std::optional<Strided> matrix = fit(naturalLayout(tensor).substituteCoordinates(index)))
          return Factor{readBuffer(kernel, tensor, store(tensor)), *matrix};
    }
    return std::nullopt;
  }

  /// A convolution reads its images. If they must be copied, that is the smallest view that fits.
  Factor locateLeftFactor(Kernel &kernel) {
    auto dot = cast<DotOp>(kernel.anchor);
    if (std::optional<Convolution> convolution = Convolution::match(dot, plan.ranges)) {
      auto fit = [&](const Dim &offset) { return convolution->asMatrix(offset); };
      auto chain = followViews(convolution->getPixel(), convolution->getRanges());
      if (std::optional<Factor> found = findBuffer(kernel, chain, fit))
        return *found;
      for (const auto &[tensor, index] : llvm::reverse(chain))
        if (std::optional<Strided> matrix = fit(linearize(index, shapeOf(tensor))))
          return {readBuffer(kernel, tensor, plan.getPlainBuffer(tensor)), *matrix};
    }
    return locateFactor(kernel, dot.getLhs());
  }

  /// Folds as many views as fit into the factor's strides; if they do not all fit, it is copied.
  Factor locateFactor(Kernel &kernel, Value factor, bool inByteRows = false) {
    ArrayRef<Dim> shape = shapeOf(factor);
    Ranges ranges = plan.ranges.withDomain(shape);
    auto fit = [&](const Dim &offset) {
      std::optional<Strided> matrix = asMatrix(offset, shape, ranges);
      return matrix && inByteRows && !hasByteRows(*matrix, factor) ? std::nullopt : matrix;
    };
    if (std::optional<Factor> found =
            findBuffer(kernel, followViews({factor, coordinatesOf(shape)}, ranges), fit))
      return *found;

    Value source = skipReshapes(factor);
    Dims corner = coordinatesOf(shape.drop_back(2));
    corner.append(2, 0);
    return {readBuffer(kernel, source, plan.getPlainBuffer(source)),
            {linearize(corner, shape), shape.back(), 1}};
  }

  FusionPlan &plan;
  bool hasConvolutions = hasWindows(plan.body);
  DenseMap<Value, Cost> costs;
  DenseMap<Value, SmallVector<Read, 1>> reads;
  /// The pointwise kernel last opened for each first reader.
  DenseMap<Kernel *, Kernel *> latestProducers;
  unsigned unknownCoordinates = 0;
};

} // namespace

void chooseBuffers(FusionPlan &plan) { BufferChooser(plan).run(); }

} // namespace warpsmith::graph
