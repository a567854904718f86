#include "passes/graph/rewrite/Draft.h"

#include "dialects/graph/Caches.h"
#include "dialects/graph/Model.h"
#include "dialects/graph/Sequences.h"
#include "passes/graph/rewrite/ScalarBuilder.h"

using namespace mlir;

namespace warpsmith::graph {
namespace {

std::unique_ptr<Block> detach(Block *block) {
  if (block)
    block->getParent()->getBlocks().remove(block);
  return std::unique_ptr<Block>(block);
}

Draft::Matrix toDraft(MatrixAttr matrix) {
  return {{matrix.getOffset(), matrix.getRowStride(), matrix.getColumnStride(), matrix.getWindow()},
          matrix.getOperand()};
}

void append(SmallVectorImpl<Draft::Matrix> &list, ArrayRef<MatrixAttr> matrices) {
  for (MatrixAttr matrix : matrices)
    if (matrix)
      list.push_back(toDraft(matrix));
}

SmallVector<MatrixAttr> toAttributes(OpBuilder &builder, ArrayRef<Draft::Matrix> matrices) {
  return llvm::map_to_vector(matrices, [&](const Draft::Matrix &matrix) {
    return builder.getAttr<MatrixAttr>(matrix.operand, matrix.offset, matrix.rowStride,
                                       matrix.columnStride, matrix.window);
  });
}

ChainAttr toAttribute(OpBuilder &builder, const std::optional<Draft::Chain> &chain) {
  return chain ? builder.getAttr<ChainAttr>(chain->depth, toAttributes(builder, chain->b).front())
               : nullptr;
}

BlocksAttr toAttribute(OpBuilder &builder, const Draft::Blocks &blocks) {
  if (blocks.size == 0)
    return nullptr;
  SmallVector<MatrixAttr> left = toAttributes(builder, blocks.leftScales);
  return BlocksAttr::get(builder.getContext(), blocks.size, left.empty() ? nullptr : left.front(),
                         toAttributes(builder, blocks.scales), toAttributes(builder, blocks.zeros));
}

GroupsAttr toAttribute(OpBuilder &builder, const std::optional<Draft::Groups> &groups) {
  if (!groups)
    return nullptr;
  RunsAttr runs =
      groups->runs ? builder.getAttr<RunsAttr>(*groups->runs, groups->longestRun) : nullptr;
  return builder.getAttr<GroupsAttr>(groups->operand, groups->count, groups->stride, runs,
                                     groups->sources);
}

} // namespace

Draft::Draft(OpKind op)
    : sources{op.getLoc()}, domain(op.getDomain()), operands(op->getOperands()),
      resultTypes(op->getResultTypes()), body(detach(op.getBody())), inPlace(op.getTiedOperand(0)) {
  appendedTo = llvm::map_to_vector(op->getResults(), getAppendedTo);
  if (auto typed = dyn_cast<AttentionOp>(*op))
    takeAttention(typed);
  auto product = dyn_cast<Product>(*op);
  if (!product)
    return;
  depth = product.getDepth();
  prologue = detach(product.getPrologue());
  append(factors, product.getA());
  append(factors, product.getBs());
  if (ChainAttr first = product.getChainAttr())
    chain = {first.getDepth(), toDraft(first.getB())};
  if (GroupsAttr own = product.getGroupsAttr()) {
    groups = {own.getOperand(), own.getCount(), own.getStride()};
    groups->sources = own.getSources();
    if (RunsAttr runs = own.getRuns()) {
      groups->runs = runs.getOperand();
      groups->longestRun = runs.getLongest();
    }
  }
  if (BlocksAttr blocks = product.getBlocksAttr()) {
    blockScaling.size = blocks.getSize();
    append(blockScaling.leftScales, blocks.getLeftScales());
    append(blockScaling.scales, blocks.getScales());
    append(blockScaling.zeros, blocks.getZeros());
  }
}

void Draft::takeAttention(AttentionOp op) {
  auto placeOf = [](PlaceAttr place) {
    return place ? std::optional(Place{place.getOperand(), place.getOffset()}) : std::nullopt;
  };
  depth = op.getDepthAttr().getInt();
  prologue = detach(op.getScore());
  append(factors, {op.getQ(), op.getK(), op.getV()});
  attention = {.keys = op.getKeys(),
               .scale = op.getScale().convertToDouble(),
               .zeroesDeadRows = op.getZeroDeadRows(),
               .zeroesNanRows = op.getZeroNanRows(),
               .guards = Dims(op.getGuards()),
               .valid = placeOf(op.getValidAttr()),
               .spans = placeOf(op.getSpansAttr()),
               .moderate = placeOf(op.getModerateAttr()),
               .sequences = op.getSequencesAttr()};
}

unsigned Draft::addOperand(Value tensor) {
  unsigned number = llvm::find(operands, tensor) - operands.begin();
  if (number == operands.size())
    operands.push_back(tensor);
  return number;
}

void Draft::adoptLoads(const Draft &other) {
  for (LoadOp load : other.body->getOps<LoadOp>())
    load.setTensor(addOperand(other.operands[load.getTensor()]));
}

void Draft::takePrologue(std::unique_ptr<Block> block) {
  StoreOp store = *block->getOps<StoreOp>().begin();
  OpBuilder builder(store.getContext());
  builder.setInsertionPointToEnd(block.get());
  YieldOp::create(builder, store.getLoc(), store.getValue());
  store.erase();
  prologue = std::move(block);
}

void Draft::addCopy(Value source, const Dim &offset, ArrayRef<Dim> guards, ArrayRef<Dim> shape,
                    const Ranges &symbols) {
  ScalarBuilder builder(sources.front(), *body, symbols.withDomain(domain));
  Value element = LoadOp::create(builder, typeOf(source).getComputeType(),
                                 builder.address(addOperand(source), offset, guards));
  StoreOp::create(builder, element, Address{unsigned(resultTypes.size()), rowMajor(shape)});
  resultTypes.push_back(typeOf(source).withShape(shape));
}

SmallVector<Block *, 2> Draft::blocks() const {
  if (prologue)
    return {prologue.get(), body.get()};
  return {body.get()};
}

Dims Draft::innerDomain() const {
  Dims inner = domain;
  inner.back() = attention ? attention->keys : depth;
  return inner;
}

void Draft::renumberOperands() {
  SmallVector<Value> old = std::exchange(operands, {});
  if (inPlace)
    addOperand(old.front());
  for (Matrix &matrix : llvm::concat<Matrix>(factors, blockScaling.leftScales, blockScaling.scales,
                                             blockScaling.zeros))
    matrix.operand = addOperand(old[matrix.operand]);
  if (chain)
    chain->b.operand = addOperand(old[chain->b.operand]);
  if (groups)
    groups->operand = addOperand(old[groups->operand]);
  if (groups && groups->runs)
    groups->runs = addOperand(old[*groups->runs]);
  if (groups && groups->sources)
    groups->sources = addOperand(old[*groups->sources]);
  for (Block *block : blocks())
    for (LoadOp load : block->getOps<LoadOp>())
      load.setTensor(addOperand(old[load.getTensor()]));
  if (attention)
    for (std::optional<Place> *place : {&attention->valid, &attention->spans, &attention->moderate})
      if (*place)
        (*place)->operand = addOperand(old[(*place)->operand]);
  if (attention && attention->sequences)
    attention->sequences =
        renumber(attention->sequences, [&](unsigned number) { return addOperand(old[number]); });
}

Operation *Draft::createAttention(OpBuilder &builder, Location loc,
                                  ArrayRef<MatrixAttr> matrices) const {
  auto attrOf = [&](const std::optional<Place> &place) {
    return place ? builder.getAttr<PlaceAttr>(place->operand, place->offset) : nullptr;
  };
  auto guards =
      attention->guards.empty() ? nullptr : builder.getAttr<sym::DimsAttr>(attention->guards);
  return AttentionOp::create(
      builder, loc, resultTypes, operands, domain, attention->keys, depth.constantTerm(),
      matrices[0], matrices[1], matrices[2], APFloat(attention->scale), guards,
      attrOf(attention->valid), attrOf(attention->spans), attrOf(attention->moderate),
      attention->zeroesDeadRows, attention->zeroesNanRows, attention->sequences);
}

OpKind Draft::create(OpBuilder &builder) && {
  for (Block *block : blocks())
    eraseDeadOps(*block);
  renumberOperands();

  Location loc = builder.getFusedLoc(sources);
  SmallVector<MatrixAttr> matrices = toAttributes(builder, factors);
  auto createProduct = [&]<typename Op>(auto... right) -> Operation * {
    return Op::create(builder, loc, resultTypes, operands, domain, depth, matrices[0],
                      toAttribute(builder, blockScaling), toAttribute(builder, groups), right...);
  };
  Operation *op = nullptr;
  if (attention)
    op = createAttention(builder, loc, matrices);
  else if (!isProduct())
    op = RowsOp::create(builder, loc, resultTypes, operands, domain, inPlace);
  else if (matrices.size() == 3)
    op = createProduct.operator()<GatedOp>(matrices[1], matrices[2]);
  else if (prologue || !llvm::all_of(*body, llvm::IsaPred<StoreOp>))
    op = createProduct.operator()<FusedRegionOp>(matrices[1], toAttribute(builder, chain));
  else
    op = createProduct.operator()<MatmulOp>(matrices[1]);

  op->getRegion(0).push_back(body.release());
  if (prologue)
    op->getRegion(1).push_back(prologue.release());
  for (auto [result, tensor] : llvm::zip(op->getResults(), appendedTo))
    if (tensor)
      setAppendedTo(result, tensor);
  return cast<OpKind>(op);
}

OpKind Draft::replace(ArrayRef<Operation *> ops, ValueRange results) && {
  OpBuilder builder(ops.back());
  OpKind created = std::move(*this).create(builder);
  for (auto [old, made] : llvm::zip_equal(results, created->getResults()))
    old.replaceAllUsesWith(made);
  llvm::for_each(llvm::reverse(ops), std::mem_fn(&Operation::erase));
  return created;
}

Value SharedRows::create(Draft draft, Operation *before, const Ranges &ranges) {
  OpBuilder builder(before);
  Operation *op = simplifyDomain(std::move(draft).create(builder), ranges);
  for (Operation *earlier : created)
    if (OperationEquivalence::isEquivalentTo(earlier, op, OperationEquivalence::IgnoreLocations)) {
      op->erase();
      return earlier->getResult(0);
    }
  return created.emplace_back(op)->getResult(0);
}

} // namespace warpsmith::graph
