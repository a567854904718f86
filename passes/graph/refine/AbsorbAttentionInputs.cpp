// `--graph-absorb-attention-inputs`. A rotation needs two columns in one thread. So the weights are
// dealt into two matrices, each with one column of every pair, and the product becomes `gated`.
// Guards confine the code of each zone to its own columns. A norm of each head comes along, and
// reduces segments of both accumulators.

#include "dialects/graph/Constants.h"
#include "dialects/graph/FusionMarks.h"
#include "passes/graph/Passes.h"
#include "passes/graph/refine/Zones.h"
#include "passes/graph/rewrite/Accesses.h"
#include "passes/graph/rewrite/Draft.h"
#include "passes/graph/rewrite/ScalarBuilder.h"
#include "passes/graph/weights/PickColumns.h"

#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_ABSORBATTENTIONINPUTS
#include "passes/graph/Passes.h.inc"

namespace {

/// A bias or a scale for each column, as a matrix of one row.
Strided asRow(LoadOp load) { return {0, 0, load.getOffset().strideAlong(1).value_or(0)}; }

/// Whether it only stores one dense result, and could compute its columns in any order.
bool isProjection(Product op) {
  if (op->getNumResults() != 1 || op.getBs().size() != 1 || op.getPrologue() ||
      op.getGroupsAttr() || !op.getBatch().empty() || !op.getN().isConstant() ||
      !op.getDepth().isConstant() || !isa<FloatType>(op.getFactorType()) ||
      !llvm::hasSingleElement(op.getBody()->getOps<StoreOp>()))
    return false;
  return llvm::all_of(*op.getBody(), [&](Operation &scalar) {
    if (auto store = dyn_cast<StoreOp>(scalar))
      return getExpressions(store) == Dims{rowMajor(op.getDomain())} && store.getNumOperands() == 1;
    if (auto load = dyn_cast<LoadOp>(scalar); load && load.getOffset().dependsOn(1))
      return isPlain(load.getAddress()) &&
             load.getOffset() == asRow(load).columnStride * Dim::coordinate(1) &&
             canPickColumns(op->getOperand(load.getTensor()), asRow(load));
    return !isa<RowReduceOp>(scalar) &&
           llvm::none_of(getExpressions(&scalar), [](const Dim &dim) { return dim.dependsOn(1); });
  });
}

/// Whether only this product reads its weights. Otherwise rearranging them would store them twice.
bool ownsWeights(Product op) {
  SmallVector<MatrixAttr> matrices = op.getBs();
  if (BlocksAttr blocks = op.getBlocksAttr())
    llvm::append_range(matrices,
                       llvm::concat<const MatrixAttr>(blocks.getScales(), blocks.getZeros()));
  return llvm::all_of(matrices, [&](MatrixAttr matrix) {
    Value weights = tensorOf(op, matrix);
    return weights.hasOneUse() && (!op.isQuantized() || matrix.getRowStride() == 1) &&
           canPickColumns(weights,
                          {matrix.getOffset(), matrix.getRowStride(), matrix.getColumnStride()});
  });
}

/// Tables of sines and cosines often hold each run of `half` numbers twice. Both sides of a
/// rotation then load the first, which halves the registers that the tables take.
Dim preferFirstHalf(Value table, const Dim &offset, int64_t half, const Ranges &ranges) {
  auto constant = table.getDefiningOp<ConstantOp>();
  Dim inRun = offset.splitMultiples(2 * half).second;
  if (!constant || !hasData(constant) || !typeOf(table).getComputeType().isF32() ||
      isCode(elementTypeOf(table)) || !ranges.provablyLessOrEqual(half, inRun) ||
      !ranges.provablyLess(inRun, 2 * half))
    return offset;
  size_t length = getStorageBytes(elementTypeOf(table), half);
  for (ArrayRef<char> rest = getBytes(constant); !rest.empty(); rest = rest.drop_front(2 * length))
    if (rest.size() < 2 * length || rest.take_front(length) != rest.slice(length, length))
      return offset;
  return offset - half;
}

class Absorber {
public:
  Absorber(Product product, const Ranges &symbols)
      : product(product), result(product->getResult(0)), symbols(symbols) {}

  /// Changes nothing unless it succeeds.
  LogicalResult plan() {
    for (Operation *user : result.getUsers())
      if (auto op = dyn_cast<RowsOp>(user); isPointwise(op))
        producers.push_back(op);
      else if (std::optional<HeadNorm> norm = HeadNorm::of(op, product))
        norms.push_back(*norm);
      else if (!isa<AttentionOp>(user) || (attention && attention != user))
        return failure();
      else
        attention = cast<AttentionOp>(user);
    for (const HeadNorm &norm : norms)
      for (Operation *user : norm.op->getUsers())
        if (auto op = dyn_cast<RowsOp>(user); !isPointwise(op))
          return failure();
        else if (!llvm::is_contained(producers, op))
          producers.push_back(op);
    llvm::sort(producers, [](RowsOp a, RowsOp b) { return a->isBeforeInBlock(b); });
    if (llvm::none_of(producers, feedsAttention) || !canAllWaitForLast())
      return failure();

    LogicalResult found = success((!attention || copyFactors()) && findInputs());
    if (failed(found))
      for (const Copy &copy : copies)
        copy.op->erase();
    return found;
  }

  void absorb() {
    for (const Copy &copy : copies)
      redirect(copy);
    inRows = readInRows();
    auto weights = tensorOf(product, product.getBs()[0]).getDefiningOp<ConstantOp>();
    Draft draft(product);
    draft.domain.back() = columns.front().size();
    dealWeights(draft);
    SmallVector<Value> sums = dealEpilogue(draft);

    SmallVector<Value> replaced;
    for (RowsOp op : producers) {
      llvm::append_range(replaced, op.getResults());
      draft.sources.push_back(op.getLoc());
    }
    for (const HeadNorm &norm : norms)
      draft.sources.push_back(norm.op.getLoc());
    draft.resultTypes = llvm::to_vector(ValueRange(replaced).getTypes());
    int64_t start = 0;
    for (const Zone &zone : zones) {
      for (int side = 0; side < zone.sides; ++side)
        emitSide(draft, zone, side, start, sums, replaced);
      start += zone.size();
    }

    std::move(draft).replace(llvm::to_vector_of<Operation *>(producers), replaced);
    for (const HeadNorm &norm : norms)
      norm.op.erase();
    product.erase();
    if (!weights->use_empty() || !weights->hasAttr(scratchAttr))
      return;
    if (auto resource = dyn_cast<DenseResourceElementsAttr>(weights.getValue()))
      resource.getRawHandle().getResource()->setBlob({});
    weights.erase();
  }

private:
  /// A rows op that copies a factor which the attention reads straight from the result, often V.
  /// It is then absorbed like the others.
  struct Copy {
    RowsOp op;
    unsigned factor;
    Strided matrix;
  };

  static bool feedsAttention(RowsOp op) {
    return llvm::any_of(op->getUsers(), llvm::IsaPred<AttentionOp>);
  }

  bool canAllWaitForLast() {
    auto isLater = [&](Operation *user) { return producers.back()->isBeforeInBlock(user); };
    return (!attention || isLater(attention)) && llvm::all_of(producers, [&](RowsOp op) {
             return llvm::all_of(op->getUsers(), isLater);
           });
  }

  bool copyFactors() {
    auto depth = int64_t(attention.getDepth());
    return findLoads(attention, result).empty() && copyFactor(0, attention.getQ(), depth) &&
           copyFactor(1, attention.getK(), depth) &&
           copyFactor(2, attention.getV(), attention.getValueSize());
  }

  /// The copy is `[rows, heads, size]`, for heads that start at even steps along a row. Each row of
  /// a head must lie in another row of the product.
  bool copyFactor(unsigned factor, MatrixAttr matrix, int64_t size) {
    if (tensorOf(attention, matrix) != result)
      return true;
    Dim width = product.getN();
    auto [row, column] = matrix.getOffset().splitMultiples(width);
    int64_t first = column.constantTerm(), step = std::max((column - first).knownDivisor(), size);
    std::optional<Dim> head = (column - first).divideExactly(step);
    std::optional<Dim> rowStep = matrix.getRowStride().divideExactly(width);
    Dim rows = factor == 0 ? attention.getDomain().drop_back().back() : attention.getKeys();
    if (!head || (!rowStep && rows != 1))
      return false;
    Interval heads = symbols.withDomain(attention.getDomain()).bounds(*head);
    if (first < 0 || heads.lo != 0 || heads.hi >= width.constantTerm() ||
        first + heads.hi * step + size > width.constantTerm())
      return false;

    Draft draft(product.getLoc(), {product.getM(), heads.hi + 1, size});
    Dims at = coordinatesOf(draft.domain);
    draft.addCopy(result, at[0] * width + first + at[1] * step + at[2], {}, draft.domain, symbols);

    Dim pitch = (heads.hi + 1) * size;
    OpBuilder builder(producers.back());
    copies.push_back({cast<RowsOp>(*std::move(draft).create(builder)),
                      factor,
                      {row * pitch + *head * size, rowStep.value_or(1) * pitch, 1}});
    producers.insert(producers.end() - 1, copies.back().op);
    return true;
  }

  void redirect(const Copy &copy) {
    Draft draft(attention);
    draft.factors[copy.factor] = {copy.matrix, draft.addOperand(copy.op->getResult(0))};
    attention = cast<AttentionOp>(*std::move(draft).replace(attention));
  }

  /// Makes the one attention that reads all inputs find each as a row for each of the product's,
  /// which TMA can store. False if any has other readers, as a cache does.
  bool readInRows() {
    auto reader = dyn_cast<AttentionOp>(*llvm::find_if(producers, feedsAttention)[0]->user_begin());
    if (!reader)
      return false;
    std::array<MatrixAttr, 3> factors{reader.getQ(), reader.getK(), reader.getV()};
    SmallVector<std::pair<size_t, Strided>, 3> moved;
    for (const AttentionInput &input : inputs) {
      StoreOp store = input.store;
      Value tensor = store->getParentOp()->getResult(store.getTensor());
      if (!tensor.hasOneUse() || *tensor.user_begin() != reader ||
          !findLoads(reader, tensor).empty())
        return false;
      size_t before = moved.size();
      for (auto [factor, matrix] : llvm::enumerate(factors)) {
        if (tensorOf(reader, matrix) != tensor)
          continue;
        Dims shape(reader.getBatch());
        shape.append({factor == 0 ? reader.getQueries() : reader.getKeys(),
                      factor == 2 ? reader.getValueSize() : int64_t(reader.getDepth())});
        std::optional<Strided> found = input.findInRows(matrix, shape, symbols);
        if (!found)
          return false;
        moved.emplace_back(factor, *found);
      }
      if (moved.size() == before)
        return false;
    }
    Draft draft(reader);
    for (const auto &[factor, matrix] : moved)
      static_cast<Strided &>(draft.factors[factor]) = matrix;
    std::move(draft).replace(reader);
    return true;
  }

  bool findInputs() {
    for (RowsOp op : producers) {
      for (StoreOp store : op.getOps<StoreOp>()) {
        std::optional<AttentionInput> input = AttentionInput::of(store, product, norms, symbols);
        if (!input)
          return false;
        inputs.push_back(std::move(*input));
      }
    }
    zones = findZones(inputs);
    if (zones.empty())
      return false;
    columns.resize(zones.front().sides);
    int64_t widest = 1;
    for (const Zone &zone : zones) {
      if (zone.input->norm) {
        if (!canNormalize(zone) || columns.front().size() % segmentOf(zone) != 0)
          return false;
        widest = std::max(widest, segmentOf(zone));
      }
      for (auto [all, own] : llvm::zip_equal(columns, zone.columns))
        llvm::append_range(all, own);
    }
    if (columns.front().size() % widest != 0)
      return false;
    // A column that several inputs read would be multiplied for each.
    return int64_t(columns.size() * columns.front().size()) <= product.getN().constantTerm();
  }

  static int64_t segmentOf(const Zone &zone) { return zone.headSize / zone.sides; }

  Ranges rangesOf(const Zone &zone) const {
    return symbols.withDomain({product.getM(), zone.heads, zone.runs, zone.distance});
  }

  /// The point of the zone's rows op that one side makes, over the zone's own domain.
  static Dims pointOf(const Zone &zone, int side, const Ranges &ranges) {
    Dims at = coordinatesOf(ranges.domain());
    return zone.input->pointAt(at[0], zone.placeAt(at[1], at[2], at[3], side), ranges);
  }

  /// The norm's own point for that element.
  static Dims normPointOf(const Zone &zone, int side, const Ranges &ranges) {
    Dims inInput = pointOf(zone, side, ranges), at = coordinatesOf(ranges.domain());
    for (auto [coordinate, start] : llvm::zip_equal(inInput, zone.input->origin))
      coordinate -= start;
    Dims point = llvm::map_to_vector<4>(zone.input->normRow, substitution(inInput, ranges));
    point.push_back(zone.placeAt(0, at[2], at[3], side));
    return point;
  }

  /// Whether each segment of the accumulators holds exactly one row of the zone's norm.
  bool canNormalize(const Zone &zone) const {
    int64_t size = zone.input->norm->size(), segment = segmentOf(zone);
    int64_t first = zone.columns.front().front();
    if (zone.headSize != size || zone.runs * zone.distance != segment || first % size != 0 ||
        !isSegmentLength(segment))
      return false;
    Ranges ranges = rangesOf(zone);
    for (int side = 0; side < zone.sides; ++side) {
      Dims row = normPointOf(zone, side, ranges);
      row.pop_back();
      if (llvm::any_of(row, [](const Dim &at) { return at.coordinateCount() > 2; }))
        return false;
      for (auto [point, column] : llvm::enumerate(zone.columns[side])) {
        auto run = int64_t(point) / zone.distance, step = int64_t(point) % zone.distance;
        if (zone.placeAt(run / zone.runs, run % zone.runs, step, side) != column - first)
          return false;
      }
    }
    return true;
  }

  /// Repeats the zone's norm for each accumulator, and gives what it would have stored. A reduction
  /// first combines the terms of all accumulators.
  SmallVector<Value> emitNorm(Draft &draft, ScalarBuilder &builder, const Zone &zone,
                              ArrayRef<Value> sums) const {
    RowsOp norm = zone.input->norm->op;
    Ranges ranges = rangesOf(zone);
    SmallVector<IRMapping, 2> mappings(zone.sides);
    SmallVector<Value> normalized;
    for (Operation &scalar : *norm.getBody()) {
      builder.setLoc(scalar.getLoc());
      if (auto reduce = dyn_cast<RowReduceOp>(scalar)) {
        Value terms = mappings[0].lookup(reduce.getValue());
        if (zone.sides == 2)
          terms = arith::AddFOp::create(builder, terms, mappings[1].lookup(reduce.getValue()));
        Value total = RowReduceOp::create(builder, reduce.getKind(), terms, segmentOf(zone));
        for (IRMapping &mapping : mappings)
          mapping.map(reduce, total);
        continue;
      }
      for (auto [side, mapping] : llvm::enumerate(mappings)) {
        auto load = dyn_cast<LoadOp>(scalar);
        if (auto store = dyn_cast<StoreOp>(scalar)) {
          normalized.push_back(mapping.lookup(store.getValue()));
        } else if (load && norm.getOperand(load.getTensor()) == result) {
          mapping.map(load, sums[side]);
        } else {
          Block own;
          own.push_back(scalar.clone(mapping));
          Dims point = normPointOf(zone, side, ranges);
          rewriteExpressions(own, substitution(point, ranges));
          if (load)
            cast<LoadOp>(own.front())
                .setTensor(draft.addOperand(norm.getOperand(load.getTensor())));
          builder.getBlock()->getOperations().splice(builder.getBlock()->end(),
                                                     own.getOperations());
        }
      }
    }
    return normalized;
  }

  /// Replaces the last matrix of `list` by one for each accumulator.
  void deal(Draft &draft, SmallVectorImpl<Draft::Matrix> &list, int64_t rows) const {
    if (list.empty())
      return;
    Draft::Matrix whole = list.pop_back_val();
    for (ArrayRef<int64_t> own : columns) {
      auto [weights, matrix] = pickColumns(draft.operands[whole.operand], whole, rows, own);
      list.push_back({matrix, draft.addOperand(weights)});
    }
  }

  void dealWeights(Draft &draft) const {
    int64_t depth = draft.depth.constantTerm();
    deal(draft, draft.factors, depth);
    if (int64_t block = draft.blockScaling.size) {
      deal(draft, draft.blockScaling.scales, llvm::divideCeil(depth, block));
      deal(draft, draft.blockScaling.zeros, llvm::divideCeil(depth, block));
    }
  }

  /// Repeats the product's own epilogue for each accumulator, and gives what it would have stored.
  SmallVector<Value> dealEpilogue(Draft &draft) const {
    std::unique_ptr<Block> old = std::exchange(draft.body, std::make_unique<Block>());
    ScalarBuilder builder(draft.sources.front(), *draft.body, symbols);
    SmallVector<Value> sums;
    for (ArrayRef<int64_t> own : columns) {
      IRMapping mapping;
      BlockArgument sum = old->getArgument(0);
      mapping.map(sum, draft.body->addArgument(sum.getType(), sum.getLoc()));
      for (Operation &scalar : *old) {
        if (auto store = dyn_cast<StoreOp>(scalar)) {
          sums.push_back(mapping.lookup(store.getValue()));
        } else if (auto load = dyn_cast<LoadOp>(builder.clone(scalar, mapping));
                   load && load.getOffset().dependsOn(1)) {
          auto [vector, row] = pickColumns(draft.operands[load.getTensor()], asRow(load), 1, own);
          load.setTensor(draft.addOperand(vector));
          load.setOffset(row.columnStride * Dim::coordinate(1));
        }
      }
    }
    return sums;
  }

  /// Writes the code in the zone's own domain, where its guards and selects fold, and then moves it
  /// to the product's columns from `start` on.
  void emitSide(Draft &draft, const Zone &zone, int side, int64_t start, ArrayRef<Value> sums,
                ArrayRef<Value> results) const {
    Ranges ranges = rangesOf(zone);
    Dims point = pointOf(zone, side, ranges);
    auto translate = substitution(point, ranges);

    Block block;
    Operation *producer = zone.input->store->getParentOp();
    ScalarBuilder builder(producer->getLoc(), block, ranges);
    SmallVector<Value> values(sums);
    if (zone.input->norm)
      values = emitNorm(draft, builder, zone, sums);
    IRMapping mapping;
    auto addressOf = [&](unsigned tensor, const Address &old) {
      Address address = builder.address(tensor, translate(old.offset),
                                        llvm::map_to_vector(old.guards, translate));
      address.extra = mapping.lookupOrNull(old.extra);
      address.mask = mapping.lookupOrNull(old.mask);
      return address;
    };
    auto emitLoad = [&](LoadOp load) -> Value {
      Value tensor = producer->getOperand(load.getTensor());
      if (auto source = zone.sources[side].find(load); source != zone.sources[side].end())
        return values[source->second];
      Address address = addressOf(draft.addOperand(tensor), load.getAddress());
      auto fails = [&](const Dim &guard) { return ranges.provablyLess(guard, 0); };
      if (llvm::is_contained(llvm::make_first_range(zone.input->reads), load) ||
          llvm::any_of(address.guards, fails))
        return builder.zero(load.getType());
      if (zone.sides == 2 && isPlain(address))
        address.offset = preferFirstHalf(tensor, address.offset, zone.distance, ranges);
      return LoadOp::create(builder, load.getType(), address);
    };
    for (Operation *scalar : zone.input->ops) {
      builder.setLoc(scalar->getLoc());
      if (auto load = dyn_cast<LoadOp>(scalar)) {
        mapping.map(load, emitLoad(load));
      } else if (auto index = dyn_cast<IndexOp>(scalar)) {
        mapping.map(index, builder.valueOf(translate(index.getValue())));
      } else if (auto store = dyn_cast<StoreOp>(scalar)) {
        unsigned number =
            llvm::find(results, producer->getResult(store.getTensor())) - results.begin();
        Address address = addressOf(number, store.getAddress());
        if (Dims at = coordinatesOf(ranges.domain()); inRows)
          address.offset = at[0] * zone.input->places + zone.placeAt(at[1], at[2], at[3], side);
        StoreOp::create(builder, mapping.lookup(store.getValue()), address);
      } else if (auto check = dyn_cast<CheckOp>(scalar)) {
        builder.cloneCheck(check, mapping, llvm::map_to_vector(check.getGuards(), translate));
      } else {
        builder.cloneFolded(*scalar, mapping);
      }
    }
    moveToColumns(block, zone, start, draft.domain);
    draft.body->getOperations().splice(draft.body->end(), block.getOperations());
  }

  /// Rewrites a zone's code over the product's columns, and guards it. Outside the zone only the
  /// head is out of range, so a load that does not depend on the head needs no guard.
  void moveToColumns(Block &block, const Zone &zone, int64_t start, ArrayRef<Dim> domain) const {
    DenseSet<Operation *> confined;
    for (Operation &scalar : block)
      if (isa<StoreOp>(scalar) ||
          llvm::any_of(getExpressions(&scalar), [](const Dim &dim) { return dim.dependsOn(1); }) ||
          llvm::any_of(scalar.getOperands(), [&](Value operand) {
            return operand.getParentBlock() != &block || confined.contains(operand.getDefiningOp());
          }))
        confined.insert(&scalar);

    Ranges ranges = symbols.withDomain(domain);
    Dim inside = Dim::coordinate(1) - start, run = floorDiv(inside, zone.distance);
    Dims point{Dim::coordinate(0), floorDiv(run, zone.runs), mod(run, zone.runs),
               mod(inside, zone.distance)};
    rewriteExpressions(block, substitution(point, ranges));

    Dims limits{inside, zone.size() - 1 - inside};
    llvm::erase_if(limits, [&](const Dim &limit) { return ranges.provablyNonNegative(limit); });
    addGuards(block, limits, [&](Operation *access) { return confined.contains(access); });
  }

  mutable Product product;
  Value result;
  const Ranges &symbols;
  /// The pointwise ops that read the result, in program order.
  SmallVector<RowsOp> producers;
  SmallVector<HeadNorm, 2> norms;
  AttentionOp attention;
  SmallVector<Copy, 1> copies;
  SmallVector<AttentionInput, 0> inputs;
  SmallVector<Zone, 0> zones;
  /// Whether the inputs are stored as `[rows, places]`, whatever the order of their rows ops.
  bool inRows = false;
  /// For each accumulator, the old column of each new one.
  SmallVector<std::vector<int64_t>, 2> columns;
};

struct AbsorbAttentionInputs : impl::AbsorbAttentionInputsBase<AbsorbAttentionInputs> {
  void rewrite(Block &body, const Ranges &ranges) override {
    for (Product product : llvm::to_vector(body.getOps<Product>()))
      if (isProjection(product) && ownsWeights(product))
        if (Absorber absorber(product, ranges); succeeded(absorber.plan()))
          absorber.absorb();
    for (ConstantOp constant : body.getOps<ConstantOp>())
      constant->removeAttr(scratchAttr);
  }
};

} // namespace
} // namespace warpsmith::graph
