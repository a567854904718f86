#include "compiler/trial/TrialSizes.h"

#include "dialects/graph/Caches.h"
#include "support/Conventions.h"

using namespace mlir;
using namespace warpsmith::schedules;

namespace warpsmith::trial {

using graph::SymbolValues;

/// The depth of a product, or the keys of an attention.
static Dim innerExtent(graph::OpKind op) {
  if (auto attention = dyn_cast<graph::AttentionOp>(*op))
    return attention.getKeys();
  auto product = dyn_cast<graph::Product>(*op);
  return product ? product.getDepth() : 1;
}

int64_t workPerRow(graph::OpKind op, const SymbolValues &symbols) {
  return valueOf(op.getDomain().back() * innerExtent(op), symbols);
}

SymbolValues ownSymbols(graph::OpKind op, const SymbolValues &symbols) {
  Dims extents(op.getDomain());
  extents.push_back(innerExtent(op));
  for (Value operand : op->getOperands())
    llvm::append_range(extents, graph::shapeOf(operand));
  SymbolValues own;
  for (const Dim &extent : extents)
    for (const std::string &name : extent.symbols())
      own[name] = symbols.at(name);
  return own;
}

static double countOf(ArrayRef<Dim> shape, const SymbolValues &symbols) {
  double count = 1;
  for (int64_t extent : graph::evaluateShape(shape, symbols))
    count *= extent < 0 ? INFINITY : extent;
  return count;
}

/// The most elements, or scores, that the host has to work out for one tensor of a dynamic size.
static double largestTensor(graph::OpKind op, const SymbolValues &symbols) {
  double most = countOf(op.getDomain(), symbols);
  for (Value operand : op->getOperands())
    if (ArrayRef<Dim> shape = graph::shapeOf(operand); !product(shape).isConstant())
      most = std::max(most, countOf(shape, symbols));
  if (auto attention = dyn_cast<graph::AttentionOp>(*op))
    most = std::max(most, countOf(op.getDomain().drop_back(), symbols) *
                              countOf(attention.getKeys(), symbols));
  return most;
}

static int64_t clampTo(const Problem &problem, StringRef symbol, int64_t value) {
  Interval range = problem.ranges.getSymbol(symbol);
  return std::clamp(value, range.lo, range.hi);
}

/// A cache's buffers must hold the positions that the other symbols give it.
static void makeRoom(const Problem &problem, SymbolValues &symbols) {
  if (auto extents = graph::getCacheExtents(problem.op->getParentOfType<func::FuncOp>()))
    for (StringRef room : {graph::cache::room, graph::cache::pastRoom})
      if (symbols.contains(room))
        symbols[room.str()] = valueOf(extents->after, symbols);
}

/// Halves the largest of `names` until the tensors are just enough to fill a card. False if they
/// then still take the host more than about a second.
static bool shrink(const Problem &problem, ArrayRef<std::string> names, SymbolValues &symbols) {
  constexpr double enough = 1 << 24, affordable = 1 << 26;
  auto halved = [&](const std::string &name) {
    return clampTo(problem, name, (symbols[name] + 1) / 2);
  };
  while (true) {
    makeRoom(problem, symbols);
    double elements = largestTensor(problem.op, symbols);
    const auto *most = llvm::max_element(names, [&](const std::string &a, const std::string &b) {
      return symbols[a] - halved(a) < symbols[b] - halved(b);
    });
    if (elements <= enough || most == names.end() || halved(*most) == symbols[*most])
      return elements <= affordable;
    symbols[*most] = halved(*most);
  }
}

/// Takes the smallest of `names` that can grow to the next power of two. False if none can.
static bool grow(const Problem &problem, ArrayRef<std::string> names, SymbolValues &symbols) {
  const std::string *least = nullptr;
  for (const std::string &name : names)
    if (symbols[name] < problem.ranges.getSymbol(name).hi &&
        (!least || symbols[name] <= symbols[*least]))
      least = &name;
  if (least)
    symbols[*least] = clampTo(problem, *least, llvm::NextPowerOf2(symbols[*least]));
  return least;
}

/// A kernel serves all values of the dimensions that it has no buckets for, such as a batch or a
/// number of keys. So they are tried as given, all small, and each large by itself.
static std::vector<SymbolValues> vary(const Problem &problem, ArrayRef<std::string> names,
                                      const SymbolValues &typical) {
  constexpr int64_t large = 4096;
  SymbolValues small = typical;
  for (const std::string &name : names)
    small[name] = clampTo(problem, name, 1);
  std::vector<SymbolValues> wanted{typical, small}, affordable;
  for (const std::string &name : names)
    wanted.emplace_back(small)[name] = clampTo(problem, name, large);
  for (SymbolValues &symbols : wanted)
    if (shrink(problem, names, symbols) && !llvm::is_contained(affordable, symbols))
      affordable.push_back(symbols);
  return affordable;
}

std::vector<TuningBucket> bucketsToTune(const Problem &problem) {
  // Between 1 and an MMA's rows all sizes run alike, and so they do once the card is long full.
  constexpr int64_t smallest = 16, largest = 16384;
  Dim extent = problem.bucketExtent();
  std::vector<std::string> growing = extent.symbols(), others;
  SymbolValues symbols;
  for (const std::string &name : llvm::make_first_range(problem.ranges.symbols())) {
    bool grows = llvm::is_contained(growing, name);
    symbols[name] = clampTo(problem, name, grows ? 1 : problem.typical(Dim::symbol(name)));
  }
  for (const std::string &name : llvm::make_first_range(symbols))
    if (!llvm::is_contained(growing, name) && !name.starts_with('$') &&
        ownSymbols(problem.op, symbols).contains(name))
      others.push_back(name);

  std::vector<TuningBucket> buckets;
  int64_t first = std::max<int64_t>(problem.ranges.bounds(extent).lo, 0);
  for (bool grew = true; grew;) {
    int64_t size = valueOf(extent, symbols);
    std::vector<SymbolValues> settings = vary(problem, others, symbols);
    if (!buckets.empty() && (settings.empty() || size > largest))
      break;
    // An op that is large even at its smallest is measured all the same.
    if (settings.empty())
      shrink(problem, others, settings.emplace_back(symbols));
    grew = grow(problem, growing, symbols);
    if (size < std::max<int64_t>(first, 1) || (!buckets.empty() && size < smallest && grew))
      continue;
    for (const SymbolValues &setting : settings)
      buckets.push_back({{first, size}, setting});
    first = size + 1;
  }
  return buckets;
}

std::vector<SymbolValues> sizesToSimulate(const Problem &problem, const Candidate &candidate) {
  // Some seconds of the simulator.
  constexpr double mostWork = 1 << 28;
  std::vector<SymbolValues> sizes;
  for (int64_t wanted : {1, 37, 64, 139}) {
    SymbolValues symbols;
    int64_t next = wanted;
    for (StringRef name : llvm::make_first_range(problem.ranges.symbols())) {
      // No two symbols are equal, so that a mix-up between them shows.
      int64_t value = isBatchName(name) ? std::min<int64_t>(wanted, 3)
                                        : llvm::alignTo(next, candidate.multipleOf);
      symbols[name.str()] = clampTo(problem, name, value);
      next = wanted == 1 ? 1 : value + 8;
    }
    makeRoom(problem, symbols);
    double work =
        countOf(problem.op.getDomain(), symbols) * countOf(innerExtent(problem.op), symbols);
    if (valueOf(problem.bucketExtent(), symbols) % candidate.multipleOf == 0 && work > 0 &&
        work <= mostWork && !llvm::is_contained(sizes, symbols))
      sizes.push_back(symbols);
  }
  return sizes;
}

} // namespace warpsmith::trial
