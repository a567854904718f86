// `--graph-page-caches`. Each row of the batch is a token, and fusion has given it a cache with
// spare room. A pool of pages is such a batch of caches, each with room for one page. So a token's
// store changes only its row and its position, and an attention's K and V become the first page.

#include "dialects/graph/Caches.h"
#include "dialects/graph/Checks.h"
#include "dialects/graph/Model.h"
#include "dialects/graph/Storage.h"
#include "passes/graph/Passes.h"
#include "passes/graph/rewrite/Accesses.h"
#include "passes/graph/rewrite/Draft.h"
#include "passes/graph/rewrite/ScalarBuilder.h"
#include "passes/graph/serving/Paging.h"
#include "passes/graph/serving/Tables.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_PAGECACHES
#include "passes/graph/Passes.h.inc"

namespace {

/// Copies scalar code to where `builder` is, with other expressions, which may come from data.
struct Translation {
  Address addressOf(const Address &old, const Dim &offset, ArrayRef<Dim> more = {}) {
    Dims all = llvm::map_to_vector<4>(old.guards, translate);
    llvm::append_range(all, more);
    Address address = builder.address(old.tensor, offset, all);
    if (Value extra = mapping.lookupOrNull(old.extra))
      address.extra = address.extra ? arith::AddIOp::create(builder, address.extra, extra) : extra;
    if (Value mask = mapping.lookupOrNull(old.mask))
      address.mask = address.mask ? arith::AndIOp::create(builder, address.mask, mask) : mask;
    return address;
  }

  void copy(Operation &scalar) {
    builder.setLoc(scalar.getLoc());
    auto fails = [&](const Dim &guard) {
      return builder.getRanges().provablyLess(translate(guard), 0);
    };
    if (auto load = dyn_cast<LoadOp>(scalar)) {
      mapping.map(load, llvm::any_of(load.getGuards(), fails)
                            ? builder.zero(load.getType())
                            : LoadOp::create(builder, load.getType(),
                                             addressOf(load.getAddress(),
                                                       translate(load.getOffset()), guards)));
    } else if (auto store = dyn_cast<StoreOp>(scalar)) {
      StoreOp::create(builder, mapping.lookup(store.getValue()),
                      addressOf(store.getAddress(), translate(store.getOffset())));
    } else if (auto index = dyn_cast<IndexOp>(scalar)) {
      mapping.map(index, builder.valueOf(translate(index.getValue())));
    } else if (auto check = dyn_cast<CheckOp>(scalar)) {
      Dims all = llvm::map_to_vector<4>(check.getGuards(), translate);
      llvm::append_range(all, guards);
      builder.cloneCheck(check, mapping, all);
    } else if (isa<YieldOp>(scalar)) {
      builder.clone(scalar, mapping);
    } else {
      builder.cloneFolded(scalar, mapping);
    }
  }

  /// `block` becomes an empty one with the same arguments.
  Translation(std::unique_ptr<Block> &block, Location loc, const Ranges &ranges)
      : old(std::exchange(block, std::make_unique<Block>())), builder(loc, *block, ranges) {
    for (BlockArgument argument : old->getArguments())
      mapping.map(argument, block->addArgument(argument.getType(), argument.getLoc()));
  }

  std::unique_ptr<Block> old;
  ScalarBuilder builder;
  IRMapping mapping;
  std::function<Dim(const Dim &)> translate;
  /// Loads and checks happen only where these hold.
  Dims guards;
};

class Pager {
public:
  Pager(func::FuncOp model, int64_t pageSize)
      : model(model), pageSize(pageSize), symbols(getRanges(model)) {}

  LogicalResult run() {
    std::optional<CacheExtents> extents = getCacheExtents(model);
    Value owners = findTable(model, table::owners);
    if (!extents || !owners)
      return refusePages(model) << "the model's rows are not tokens yet";
    past = extents->before;
    tokens = shapeOf(owners).front();
    for (OpKind op : llvm::to_vector(model.getOps<OpKind>())) {
      auto attention = dyn_cast<AttentionOp>(*op);
      if (attention && isCache(tensorOf(op, attention.getK())) ? failed(readPages(attention))
                                                               : failed(storeInPages(op)))
        return failure();
    }
    dropTables(model);
    for (OpKind op : model.getOps<OpKind>())
      if (failed(checkNeedsNoLength(op)))
        return failure();
    changeTypes();
    return success();
  }

private:
  unsigned addTable(Draft &draft, StringRef name, Operation *user) {
    return draft.addOperand(useTable(model, name, user));
  }

  bool isCache(Value tensor) {
    std::optional<unsigned> output = getOutputNumber(tensor);
    return output && getContinuedInput(model, *output);
  }

  Dim inOnePage(const Dim &dim) const {
    return dim.substituteSymbol(cache::room, pageSize).substituteSymbol(cache::pastRoom, pageSize);
  }

  /// The elements between two pages of a cache, and between two positions.
  int64_t pageStride(Value cached) const {
    return inOnePage(product(shapeOf(cached).drop_front())).constantTerm();
  }
  static Dim positionStride(Value cached) {
    ArrayRef<Dim> shape = shapeOf(cached);
    return product({llvm::find(shape, Dim::symbol(cache::room)) + 1, shape.end()});
  }

  InFlightDiagnostic refuse(Operation *op) {
    return refusePages(model) << "the kernel of " << describeNodes(op->getLoc()) << " ";
  }

  // Stores

  /// The axis along which a store goes from one token's cache to the next one's.
  std::optional<unsigned> findTokenAxis(ArrayRef<Dim> domain, const Dim &offset,
                                        Value cached) const {
    for (auto [axis, extent] : llvm::enumerate(domain))
      if (extent == tokens && offset.strideAlong(axis) == product(shapeOf(cached).drop_front()))
        return axis;
    return std::nullopt;
  }

  LogicalResult storeInPages(OpKind op) {
    if (llvm::none_of(op->getResults(), [&](Value result) { return isCache(result); }))
      return success();
    Draft draft(op);
    auto inPlace = [&](const Dim &dim) { return dim.substituteSymbol(cache::apart, 0); };
    for (Dim &extent : draft.domain)
      extent = symbols.simplify(inPlace(extent));
    Ranges ranges = symbols.withDomain(draft.domain);
    Translation code(draft.body, op.getLoc(), ranges);
    code.translate = [&](const Dim &dim) { return ranges.simplify(inPlace(dim)); };

    for (Operation &scalar : *code.old) {
      auto store = dyn_cast<StoreOp>(scalar);
      Value cached = store ? op->getResult(store.getTensor()) : nullptr;
      if (!cached || !isCache(cached)) {
        code.copy(scalar);
        continue;
      }
      Dim offset = code.translate(store.getOffset()) - past * positionStride(cached);
      std::optional<unsigned> axis = findTokenAxis(draft.domain, offset, cached);
      if (!axis || mentions(offset, past))
        return refuse(op) << "cannot store a cache's new positions by themselves";
      auto ofToken = [&](StringRef name) {
        return LoadOp::create(code.builder, code.builder.getI32Type(),
                              Address{addTable(draft, name, op), Dim::coordinate(*axis)});
      };
      Dims isStored;
      Dim page = code.builder.checkedSubscript(ofToken(table::homes), Dim::symbol(paging::pages),
                                               isStored);
      Dim position = code.builder.subscript(ofToken(table::positions), INT32_MAX);
      offset = inOnePage(offset.substituteCoordinate(*axis, page)) +
               mod(position, pageSize) * positionStride(cached);
      StoreOp::create(code.builder, code.mapping.lookup(store.getValue()),
                      code.addressOf(store.getAddress(), offset, isStored));
    }
    std::move(draft).replace(op);
    return success();
  }

  // Attention

  /// The axes of an attention over pages.
  enum Axis : uint8_t { Head, Token, Column };

  /// Turns a token's own cache into the first page.
  bool moveToFirstPage(Draft::Matrix &matrix, Value cached) {
    Dim inRow = matrix.offset.substituteSymbol(cache::room, 0);
    if (!isCache(cached) || matrix.rowStride != positionStride(cached) || mentions(inRow, past) ||
        symbols.withDomain(domain).bounds(inRow - matrix.rowStride).hi >= 0 ||
        findTokenAxis(domain, matrix.offset, cached) != Token)
      return false;
    matrix.offset = inOnePage(matrix.offset.substituteCoordinate(Token, 0));
    int64_t unit = 8 * lineAlignment / elementTypeOf(cached).getIntOrFloatBitWidth();
    return matrix.columnStride == 1 && matrix.rowStride.knownDivisor() % unit == 0 &&
           matrix.offset.knownDivisor() % unit == 0;
  }

  /// The region may see the length, which is each token's position.
  void translateScore(Draft &draft, AttentionOp op, const Dims &point) {
    Ranges ranges = symbols.withDomain(draft.innerDomain());
    Translation code(draft.prologue, op.getLoc(), ranges);
    Value given =
        LoadOp::create(code.builder, code.builder.getI32Type(),
                       Address{addTable(draft, table::positions, op), Dim::coordinate(Token)});
    Dim position = code.builder.subscript(given, INT32_MAX);
    code.translate = [&](const Dim &dim) {
      return substitution(point, ranges)(dim).substituteSymbol(*past.getSymbol(), position);
    };
    code.guards = {position - Dim::coordinate(Column)};
    for (Operation &scalar : *code.old)
      code.copy(scalar);
  }

  /// The sequences by falling length, so that a long one does not run on when all others are done.
  Value longestFirst(Operation *user) {
    if (order)
      return order;
    Value lengths = useTable(model, table::lengths, user);
    Dim count = shapeOf(lengths).front(), own = Dim::coordinate(0), other = Dim::coordinate(1);
    Draft draft(lengths.getLoc(), {count, count});
    ScalarBuilder builder(lengths.getLoc(), *draft.body, symbols.withDomain(draft.domain));
    Type i32 = builder.getI32Type(), i64 = builder.getI64Type();
    // Of two equal lengths, the earlier comes first.
    auto keyOf = [&](const Dim &sequence) {
      Value length = LoadOp::create(builder, i32, Address{draft.addOperand(lengths), sequence});
      Value high = arith::ShLIOp::create(builder, arith::ExtSIOp::create(builder, i64, length),
                                         builder.valueOf(32));
      return arith::SubIOp::create(builder, high, builder.valueOf(sequence));
    };
    Value ofOther = keyOf(other);
    Value isBefore = arith::CmpIOp::create(builder, arith::CmpIPredicate::sgt, ofOther, keyOf(own));
    Value place = RowReduceOp::create(builder, ReduceKind::Sum,
                                      arith::ExtUIOp::create(builder, i64, isBefore));
    StoreOp::create(builder, arith::TruncIOp::create(builder, i32, builder.valueOf(own)),
                    Address{0, 0, place});
    draft.resultTypes = {lengths.getType()};
    OpBuilder outer(user->getContext());
    outer.setInsertionPointAfterValue(lengths);
    return order = std::move(draft).create(outer)->getResult(0);
  }

  LogicalResult readPages(AttentionOp op) {
    std::optional<Dim> heads = product(op.getBatch()).divideExactly(tokens);
    if (!heads || !heads->isConstant() || op.getQueries() != 1 || op.getKeys() != past + 1 ||
        op.getValid())
      return refuse(op)
             << "must attend from each token to all positions of its cache, or mask some";
    domain = {*heads, tokens, op.getValueSize()};
    Ranges ranges = symbols.withDomain(domain);
    Dims at = coordinatesOf(domain);
    Dims point = delinearize(at[Token] * *heads + at[Head], op.getBatch(), ranges);
    point.append({0, Dim::coordinate(Column)});
    Value keys = tensorOf(op, op.getK()), values = tensorOf(op, op.getV());

    Draft draft(op);
    draft.domain = domain;
    rewriteExpressions(*draft.body, substitution(point, ranges));
    for (Draft::Matrix &matrix : draft.factors)
      matrix.offset = substitution(point, ranges)(matrix.offset);
    Draft::Matrix &q = draft.factors[0];
    q.rowStride = q.offset.strideAlong(Token).value_or(0);
    q.offset = q.offset.substituteCoordinate(Token, 0);
    if (q.rowStride == 0 || q.rowStride.hasCoordinates() ||
        !moveToFirstPage(draft.factors[1], keys) || !moveToFirstPage(draft.factors[2], values))
      return refuse(op) << "must read its keys and values straight from caches, in rows that are "
                           "multiples of 16 bytes";

    Draft::Attention &attention = *draft.attention;
    for (Dim &guard : attention.guards) {
      guard = guard.substituteCoordinates(point).substituteSymbol(*past.getSymbol(), at[Token]);
      if (!isBandEdge(guard, domain.size()))
        return refuse(op) << "has a mask whose edge does not move with the position";
    }
    attention.guards.push_back(at[Token] - Dim::coordinate(Column));
    attention.keys = Dim::symbol(paging::width) * pageSize;
    attention.spans = attention.moderate = std::nullopt;
    // A token that belongs to no sequence has no keys.
    attention.zeroesDeadRows = true;
    if (draft.prologue)
      translateScore(draft, op, point);
    auto number = [&](StringRef name) { return addTable(draft, name, op); };
    auto pages = PagesAttr::get(op.getContext(), pageSize, pageStride(keys), pageStride(values),
                                number(table::pages), number(table::lengths),
                                draft.addOperand(longestFirst(op)));
    attention.sequences =
        SequencesAttr::get(op.getContext(), number(table::starts), number(table::owners), pages);
    std::move(draft).replace(op);
    return success();
  }

  // The model

  LogicalResult checkNeedsNoLength(OpKind op) {
    auto attention = dyn_cast<AttentionOp>(*op);
    for (OpOperand &use : op->getOpOperands()) {
      bool isPaged = attention && attention.getPages() && findLoads(op, use.get()).empty();
      if (mentions(product(shapeOf(use.get())), Dim::symbol(cache::pastRoom)) ||
          (isCache(use.get()) && !isPaged))
        return refuse(op) << "reads a cache other than as the keys or values of an attention";
    }
    bool usesLength = false;
    AttrTypeReplacer visitor;
    addDimReplacements(visitor, [&](const Dim &dim) {
      usesLength |= mentions(dim, past);
      return dim;
    });
    visitor.recursivelyReplaceElementsIn(op);
    if (usesLength)
      return refuse(op)
             << "depends on the caches' length, which differs from token to token; export "
             << "the model with an input '" << paging::positionsInput << "'";
    return success();
  }

  void changeTypes() {
    for (OpOperand &output : model.front().getTerminator()->getOpOperands()) {
      std::optional<unsigned> input = getContinuedInput(model, output.getOperandNumber());
      if (!input)
        continue;
      Dims shape = llvm::map_to_vector<4>(shapeOf(output.get()),
                                          [&](const Dim &extent) { return inOnePage(extent); });
      shape.front() = Dim::symbol(paging::pages);
      for (Value pool : {output.get(), Value(model.getArgument(*input))})
        pool.setType(typeOf(pool).withShape(shape));
    }
    updateType(model);
    model->removeAttr(cacheAttr);

    // The tables hold each sequence to these limits.
    SmallVector<RequireAttr> requirements = getRequirements(model);
    llvm::erase_if(requirements, [&](RequireAttr required) {
      return mentions(required.getLhs(), past) || mentions(required.getRhs(), past);
    });
    setRequirements(model, requirements);
    Ranges ranges;
    for (const auto &[name, range] : symbols.symbols())
      if (name != *past.getSymbol() && name != cache::room && name != cache::pastRoom)
        ranges.setSymbol(name, range);
    setRanges(model, ranges);
  }

  func::FuncOp model;
  int64_t pageSize;
  Ranges symbols;
  Dim past, tokens;
  /// What `longestFirst` has made.
  Value order;
  /// That of the attention at hand.
  Dims domain;
};

struct PageCaches : impl::PageCachesBase<PageCaches> {
  using Base::Base;

  void rewrite(Block &, const Ranges &) override {
    if (failed(Pager(getOperation(), pageSize).run()))
      signalPassFailure();
  }
};

} // namespace
} // namespace warpsmith::graph
