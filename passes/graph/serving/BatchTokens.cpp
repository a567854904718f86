// `--graph-batch-tokens`. Reading a prompt gives what reading its tokens one by one would. So the
// model becomes its own single step, and each row of the batch a token. `--graph-page-caches` then
// gives each row a length and pages of its own, which are those of its sequence.

#include "dialects/graph/Caches.h"
#include "dialects/graph/Control.h"
#include "dialects/graph/Model.h"
#include "passes/graph/Passes.h"
#include "passes/graph/serving/Paging.h"
#include "passes/graph/serving/Tables.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_BATCHTOKENS
#include "passes/graph/Passes.h.inc"

namespace {

using enum arith::CmpIPredicate;

class Batcher {
public:
  Batcher(func::FuncOp model, int64_t pageSize)
      : model(model), pageSize(pageSize), ranges(getRanges(model)),
        builder(NameLoc::get(StringAttr::get(model.getContext(), "pages")),
                &model.front().front()) {}

  LogicalResult run() {
    if (failed(checkNames()) || failed(findSymbols()) || failed(takeOneToken()) ||
        failed(findLongest()))
      return failure();
    describeSequences();
    if (failed(replaceInputs()) || failed(keepLastTokens()))
      return failure();
    for (auto [name, tensor] : tables)
      keepTable(model, name, builder.convert(tensor, builder.getI32Type()));
    eraseDeadOps(model.front());
    return success();
  }

private:
  LogicalResult checkNames() {
    if (hasControl(model))
      return refusePages(model) << "the model has loops, or shapes that depend on data";
    for (StringRef name : {paging::pastLengths, paging::newLengths, paging::pageTable})
      if (findInput(model, name))
        return refusePages(model) << "an input is already called '" << name << "'";
    for (std::string_view name : {paging::sequences, paging::pages, paging::width})
      if (ranges.symbols().contains(name))
        return refusePages(model) << "a dimension is already called '" << name << "'";
    return success();
  }

  LogicalResult findSymbols() {
    for (OpOperand &output : model.front().getTerminator()->getOpOperands()) {
      std::optional<Cache> cache = matchCache(output);
      if (!cache)
        continue;
      if (caches.empty()) {
        tokens = shapeOf(cache->input).front();
        extents = cache->extents;
      }
      caches.push_back(cache->output);
      Dims others(shapeOf(cache->input));
      others[0] = others[cache->axis] = 1;
      std::string name = getInputName(model, cache->input.getArgNumber());
      if (cache->axis == 0 || !tokens.getSymbol() || shapeOf(cache->input).front() != tokens ||
          !product(others).isConstant())
        return refusePages(model) << "input '" << name
                                  << "' must have a dynamic batch as its first "
                                  << "axis, and fixed extents but for that and its length";
      if (cache->extents.before != extents.before || cache->extents.after != extents.after)
        return refusePages(model) << "input '" << name << "' has another length than the first "
                                  << "cache; if they are equal, give all such axes one name";
    }
    if (caches.empty())
      return refusePages(model) << "no output appends rows to an input of dynamic length";
    if (ranges.bounds(extents.before).lo != 0)
      return refusePages(model) << "the range of " << extents.before.str() << " must start at 0";
    return success();
  }

  /// An input for each sequence that comes back as an output would have to pass from token to
  /// token.
  LogicalResult refuseStates(const Dim &added) {
    for (BlockArgument input : model.getArguments())
      if (Dim size = product(shapeOf(input));
          mentions(size, tokens) && !mentions(size, added) && !mentions(size, extents.before) &&
          llvm::is_contained(model.getResultTypes(), input.getType()))
        return refusePages(model) << "input '" << getInputName(model, input.getArgNumber())
                                  << "' and an output hold a state for each sequence, but only "
                                  << "caches are carried from token to token";
    return success();
  }

  LogicalResult takeOneToken() {
    Dim added = extents.after - extents.before;
    Interval counts = ranges.bounds(added);
    if (added == 1)
      return success();
    if (!added.getSymbol() || added == tokens || counts.lo > 1 || counts.hi < 1)
      return refusePages(model) << "a run must be able to add one position, but it adds "
                                << added.str() << ", which cannot be 1";
    if (failed(refuseStates(added)))
      return failure();
    auto one = [&](const Dim &dim) { return dim.substituteSymbol(*added.getSymbol(), 1); };
    rewriteDims(model, one);
    setRequirements(model, llvm::map_to_vector(getRequirements(model), [&](RequireAttr old) {
                      return RequireAttr::get(old.getContext(), one(old.getLhs()),
                                              old.getRelation(), one(old.getRhs()),
                                              old.getMessage());
                    }));
    Ranges others;
    for (const auto &[name, range] : ranges.symbols())
      if (name != *added.getSymbol())
        others.setSymbol(name, range);
    ranges = others;
    return success();
  }

  /// The most positions that a sequence may have. A requirement may limit them, as a table does.
  LogicalResult findLongest() {
    const Dim &past = extents.before;
    longest = min(Dim::symbol(paging::width) * pageSize, ranges.bounds(past).hi + 1);
    for (RequireAttr required : getRequirements(model)) {
      Dim gap = required.getRhs() - required.getLhs();
      bool isBound = required.getRelation() == Relation::AtMost;
      if (!mentions(gap, past) || (isBound && ranges.provablyNonNegative(gap)))
        continue;
      auto [slope, room] = gap.splitMultiples(past);
      if (!isBound || slope.getConstant().value_or(0) >= 0 || mentions(room, past))
        return refusePages(model) << "it could not be checked that " << required.getMessage();
      longest = min(longest, max(floorDiv(room, -slope) + 1, 0));
    }
    ranges.setSymbol(paging::sequences, {1, std::max<int64_t>(ranges.bounds(tokens).hi, 1)});
    ranges.setSymbol(paging::pages, {1, INT32_MAX - 1});
    ranges.setSymbol(paging::width, {1, ranges.bounds(past).hi / pageSize + 1});
    setRanges(model, ranges);
    return success();
  }

  Value addIntegers(StringRef name, ArrayRef<Dim> shape) {
    return builder.convert(addInput(model, name, TensorType::get(shape, builder.getI32Type())),
                           builder.getI64Type());
  }

  static std::string holds(StringRef input) { return ("input '" + input + "' holds ").str(); }

  /// The tokens after the last sequence's make up one more, which has no keys. Nor has a sequence
  /// whose length is at fault, so it stores nothing.
  void describeSequences() {
    Dim count = Dim::symbol(paging::sequences);
    Value past = addIntegers(paging::pastLengths, count);
    Value added = addIntegers(paging::newLengths, count);
    Value pageTable = addIntegers(paging::pageTable, {count, Dim::symbol(paging::width)});

    added = builder.check(added, builder.compare(added, sge, 0), holds(paging::newLengths),
                          ", which is negative");
    added = builder.clamp(added, 0, INT32_MAX);
    ends = builder.scan(added);
    ends = builder.check(ends, builder.compare(ends, sle, tokens),
                         ("input '" + paging::newLengths + "' adds up to ").str(),
                         ", which is more tokens than the run has");
    Value firsts = builder.clamp(builder.subtract(ends, added), 0, tokens);
    ends = builder.clamp(ends, 0, tokens);
    added = builder.subtract(ends, firsts);

    Value isIdle = builder.compare(added, eq, 0), isNatural = builder.compare(past, sge, 0);
    past = builder.check(past, builder.either(isIdle, isNatural), holds(paging::pastLengths),
                         ", which is negative");
    Value none = builder.fillLike(past, 0);
    Value lengths = builder.select(isNatural, builder.add(past, added), none);
    lengths = builder.select(isIdle, none, lengths);
    Value fits = builder.compare(lengths, sle, longest);
    lengths = builder.check(lengths, fits, "a sequence would have ",
                            " positions, which is more than its row of 'page_table' or the model "
                            "has room for");
    lengths = builder.select(fits, lengths, none);

    pageTable = checkPages(pageTable, lengths);
    tables = {
        {table::starts, builder.concat({builder.fill({1}, 0), ends, builder.fill({1}, tokens)}, 0)},
        {table::lengths, builder.concat({lengths, builder.fill({1}, 0)}, 0)},
        {table::pages, pageTable}};
    describeTokens(lengths, pageTable);
  }

  Value checkPages(Value pageTable, Value lengths) {
    ArrayRef<Dim> shape = shapeOf(pageTable);
    Value places = builder.spread(builder.iota(shape[1]), shape, 1);
    Value firstKeys = builder.integers<arith::MulIOp>(places, builder.fill(shape, pageSize));
    Value isUnused = builder.compareEach(firstKeys, sge, builder.spread(lengths, shape, 0));
    return builder.check(pageTable, builder.either(isUnused, isPage(pageTable)),
                         holds(paging::pageTable), ", which is not a page of the caches");
  }

  Value isPage(Value numbers) {
    return builder.isWithin(numbers, 0, Dim::symbol(paging::pages) - 1);
  }

  void describeTokens(Value lengths, Value pageTable) {
    Value token = builder.iota(tokens);
    Dims pairs{tokens, shapeOf(ends).front()};
    Value isOver =
        builder.compareEach(builder.spread(ends, pairs, 1), sle, builder.spread(token, pairs, 0));
    Value owners = builder.reshape(
        builder.reduce(ReduceKind::Sum, builder.convert(isOver, builder.getI64Type()), 1), tokens);

    Value own = builder.add(builder.takeRows(builder.subtract(lengths, ends), owners), token);
    own = builder.select(builder.compare(owners, slt, pairs[1]), own, builder.fill(tokens, -1));
    positions = builder.clamp(own, 0, INT32_MAX);
    Value places = builder.integers<arith::DivSIOp>(positions, builder.fill(tokens, pageSize));
    Value homes =
        GatherOp::create(builder, tokens, pageTable, {Subscript{owners}, Subscript{places}});
    Value isStored = builder.integers<arith::AndIOp>(builder.compare(own, sge, 0), isPage(homes));
    homes = builder.select(isStored, homes, builder.fill(tokens, Dim::symbol(paging::pages)));
    tables.append({{table::owners, owners}, {table::positions, positions}, {table::homes, homes}});
  }

  /// No key is masked, and the positions follow from the lengths.
  LogicalResult replaceInputs() {
    llvm::BitVector replaced(model.getNumArguments());
    DenseSet<Value> cached;
    for (unsigned output : caches)
      cached.insert(matchCache(model.front().getTerminator()->getOpOperand(output))->input);
    for (BlockArgument input : model.getArguments()) {
      std::string name = getInputName(model, input.getArgNumber());
      ArrayRef<Dim> shape = shapeOf(input);
      Value known;
      if (name == paging::positionsInput && product(shape) == tokens)
        known = builder.reshape(positions, shape);
      else if (name == paging::positionsInput)
        return refusePages(model) << "input '" << name << "' must have one position for each token "
                                  << "of the batch";
      else if (name == paging::maskInput && shape == ArrayRef<Dim>{tokens, extents.before + 1})
        known = builder.fill(shape, 1);
      else if (!cached.contains(input) && mentions(product(shape), extents.before))
        return refusePages(model) << "input '" << name << "' grows with the caches, and is neither "
                                  << "one of them nor a matrix called '" << paging::maskInput
                                  << "'";
      if (!known)
        continue;
      input.replaceAllUsesWith(builder.convert(known, elementTypeOf(input)));
      replaced.set(input.getArgNumber());
    }
    return model.eraseArguments(replaced);
  }

  /// The rows of `x` for each sequence's last token. The others skip the last product.
  Value takeLast(Value x, Value last) {
    Operation *op = x.getDefiningOp();
    auto hasRows = [&](Value tensor) { return rankOf(tensor) > 0 && shapeOf(tensor)[0] == tokens; };
    auto dot = dyn_cast_if_present<DotOp>(op);
    bool isProjection = dot && rankOf(dot) == 2;
    bool passesOn = isa_and_present<MapOp, ReshapeOp>(op) && x.hasOneUse() &&
                    llvm::all_of(op->getOperands(), hasRows);
    if (!isProjection && !passesOn)
      return builder.takeRows(x, last);
    SmallVector<Value> operands(op->getOperands());
    for (Value &operand : MutableArrayRef(operands).drop_back(isProjection))
      operand = isProjection ? builder.takeRows(operand, last) : takeLast(operand, last);
    Dims shape(shapeOf(x));
    shape.front() = shapeOf(last).front();
    Operation *copy = builder.clone(*op);
    copy->setOperands(operands);
    copy->getResult(0).setType(typeOf(x).withShape(shape));
    return copy->getResult(0);
  }

  LogicalResult keepLastTokens() {
    Operation *end = model.front().getTerminator();
    builder.setInsertionPoint(end);
    Value last = builder.clamp(builder.subtract(ends, builder.fillLike(ends, 1)), 0, INT32_MAX);
    for (OpOperand &output : end->getOpOperands()) {
      if (llvm::is_contained(caches, output.getOperandNumber()))
        continue;
      ArrayRef<Dim> shape = shapeOf(output.get());
      if (shape.empty() || shape.front() != tokens || !product(shape.drop_front()).isConstant())
        return refusePages(model) << "output '" << getOutputName(model, output.getOperandNumber())
                                  << "' is no cache, and has no row of a fixed size for each token";
      output.set(takeLast(output.get(), last));
    }
    updateType(model);
    SmallVector<RequireAttr> requirements = getRequirements(model);
    requirements.push_back(builder.getAttr<RequireAttr>(1, Relation::AtMost, tokens,
                                                        "a run over pages needs a token"));
    setRequirements(model, requirements);
    return success();
  }

  func::FuncOp model;
  int64_t pageSize;
  Ranges ranges;
  TableBuilder builder;
  /// The numbers of the outputs.
  SmallVector<unsigned> caches;
  CacheExtents extents;
  Dim tokens, longest;
  /// Where each sequence's tokens end, and each token's position.
  Value ends, positions;
  SmallVector<std::pair<StringRef, Value>> tables;
};

struct BatchTokens : impl::BatchTokensBase<BatchTokens> {
  using Base::Base;

  void rewrite(Block &, const Ranges &) override {
    if (!getOperation().isPrivate() && failed(Batcher(getOperation(), pageSize).run()))
      signalPassFailure();
  }
};

} // namespace
} // namespace warpsmith::graph
