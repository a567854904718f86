#include "compiler/trial/TrialSizes.h"

#include "dialects/graph/Caches.h"
#include "dialects/graph/Model.h"
#include "support/Conventions.h"

using namespace mlir;
using namespace warpsmith::schedules;

namespace warpsmith::trial {

using graph::SymbolValues;

/// How many terms one point needs: the depth of a product, the keys of an attention, and so on.
static Dim innerExtent(graph::OpKind op) {
  if (auto fourier = dyn_cast<graph::FourierOp>(*op))
    return fourier.getLength();
  if (auto recurrence = dyn_cast<graph::RecurrenceOp>(*op))
    return recurrence.getSteps() * max(recurrence.getGates() * op.getDomain().back(), 1);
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

/// Halves the largest of `names` until the tensors just fill a card. Returns false if the host
/// would still need more than about a second for them.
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

/// Raises the smallest of `names` to the next power of two. False if all are at their limits.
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

/// Settings for the dimensions that have no buckets, such as a batch: as given, all small, and each
/// large in turn. One kernel must serve all their values.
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
  // Sizes below an MMA's rows all run alike, and so do sizes far beyond filling the card.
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

namespace {

struct Effort {
  double work, elements;
};

class VerificationPlanner {
public:
  VerificationPlanner(const Problem &problem, const Candidate &candidate,
                      ArrayRef<SymbolValues> vouched)
      : problem(problem), extent(problem.bucketExtent()), multiple(candidate.multipleOf),
        vouched(vouched), growing(extent.symbols()),
        requirements(graph::getRequirements(problem.op->getParentOfType<func::FuncOp>())) {
    for (const std::string &name : llvm::make_first_range(problem.ranges.symbols()))
      low[name] = clampTo(problem, name, 1);
    for (const auto &[name, value] : ownSymbols(problem.op, low))
      if (!llvm::is_contained(growing, name) && !name.starts_with('$'))
        others.push_back(name);
    low = toMultiple(low, /*step=*/1);
  }

  Verification plan() && {
    if (!isVouched(extent, low, std::less_equal()) && !add(low, {patient.work, INFINITY}))
      return {.obstacle = "the op is too large to simulate. `warpsmith tune --candidate` checks it "
                          "on a card, and --tuning then lets it in"};
    SymbolValues empty = low;
    for (const std::string &name : growing)
      empty[name] = clampTo(problem, name, 0);
    add(empty, quick);
    for (int64_t wanted : {37, 64, 139})
      add(ragged(wanted), vouched.empty() ? patient : quick);
    addLongest();
    for (const std::string &name : others)
      addEnds(name);
    add(toMultiple(raised(longest, others, INT64_MAX), /*step=*/-1), quick);
    return std::move(result);
  }

private:
  /// Limits on simulation: a few seconds for a size that must be tried, and about one for others.
  static constexpr Effort patient{1 << 28, 1 << 22}, quick{1 << 24, 1 << 18};

  bool isAffordable(const SymbolValues &symbols, Effort most) const {
    double points = countOf(problem.op.getDomain(), symbols);
    return points * countOf(innerExtent(problem.op), symbols) <= most.work &&
           largestTensor(problem.op, symbols) <= most.elements;
  }

  /// Adds sizes to simulate, unless the kernel never sees them. False if they cost too much.
  bool add(SymbolValues symbols, Effort most) {
    makeRoom(problem, symbols);
    bool storesPerRow = graph::RowUniformity(problem.op).storesPerRow();
    if (valueOf(extent, symbols) % multiple != 0 || !meetsRequirements(symbols) ||
        countOf(problem.op.getDomain().drop_back(storesPerRow), symbols) == 0)
      return true;
    if (!isAffordable(symbols, most))
      return false;
    auto isSame = [&](const SymbolValues &known) {
      return ownSymbols(problem.op, known) == ownSymbols(problem.op, symbols);
    };
    if (llvm::none_of(result.toSimulate, isSame))
      result.toSimulate.push_back(symbols);
    return true;
  }

  /// Whether the kernel passed a trial where `relation(value there, value at symbols)` holds.
  bool isVouched(const Dim &value, const SymbolValues &symbols,
                 function_ref<bool(int64_t, int64_t)> relation) const {
    return llvm::any_of(vouched, [&](const SymbolValues &passed) {
      return valueOf(value, passed) >= 0 &&
             relation(valueOf(value, passed), valueOf(value, symbols));
    });
  }

  /// Checks only the upper limits, such as a position table's on `past + seq`.
  bool meetsRequirements(const SymbolValues &symbols) const {
    return llvm::all_of(requirements, [&](graph::RequireAttr each) {
      return each.getRelation() == graph::Relation::Equal ||
             valueOf(each.getLhs(), symbols) <= valueOf(each.getRhs(), symbols) ||
             valueOf(each.getLhs(), low) > valueOf(each.getRhs(), low);
    });
  }

  /// Maximises each of `names` in turn, keeping the bucket extent at most `limit`.
  SymbolValues raised(SymbolValues symbols, ArrayRef<std::string> names, int64_t limit) const {
    for (const std::string &name : names) {
      int64_t good = symbols[name], most = problem.ranges.getSymbol(name).hi;
      while (good < most) {
        int64_t tried = symbols[name] = most - (most - good) / 2, size = valueOf(extent, symbols);
        if (size >= 0 && size <= limit && meetsRequirements(symbols))
          good = tried;
        else
          most = tried - 1;
      }
      symbols[name] = good;
    }
    return symbols;
  }

  /// The nearest sizes in one direction whose bucket extent the kernel takes, if there are any.
  SymbolValues toMultiple(const SymbolValues &symbols, int64_t step) const {
    for (const std::string &name : llvm::reverse(growing)) {
      SymbolValues moved = symbols;
      for (int64_t steps = 0; steps < multiple; ++steps) {
        if (valueOf(extent, moved) % multiple == 0 && valueOf(extent, moved) > 0)
          return moved;
        moved[name] = clampTo(problem, name, moved[name] + step);
      }
    }
    return symbols;
  }

  SymbolValues ragged(int64_t wanted) const {
    SymbolValues symbols;
    int64_t next = wanted;
    for (StringRef name : llvm::make_first_range(problem.ranges.symbols())) {
      // No two symbols are equal, so that a mix-up between them shows.
      int64_t value = isBatchName(name) ? 3 : llvm::alignTo(next, multiple);
      symbols[name.str()] = clampTo(problem, name, value);
      next = value + 8;
    }
    return symbols;
  }

  /// Tries the end of a range, and also with the other dimensions above 1, since 1 hides many bugs.
  bool addEnd(const SymbolValues &end, ArrayRef<std::string> names) {
    SymbolValues fuller = ragged(37);
    for (const std::string &name : names)
      fuller[name] = end.at(name);
    add(fuller, quick);
    return add(end, patient);
  }

  SymbolValues upTo(int64_t limit) const {
    return toMultiple(raised(low, growing, limit), /*step=*/-1);
  }

  /// Verifies the upper end of the bucket extent, or else the largest value that is affordable.
  void addLongest() {
    constexpr int64_t longestWorthTrying = 1 << 14;
    longest = upTo(INT64_MAX);
    if (!isVouched(extent, longest, std::greater_equal()) && !addEnd(longest, growing)) {
      int64_t limit = longestWorthTrying;
      while (limit > valueOf(extent, low) && !isAffordable(upTo(limit), quick))
        limit /= 2;
      longest = upTo(limit);
      addEnd(longest, growing);
      result.longest = valueOf(extent, longest);
      for (const SymbolValues &passed : vouched)
        result.longest = std::max(result.longest, valueOf(extent, passed));
    }
    for (const std::string &name : growing)
      add(toMultiple(raised(low, name, result.longest), /*step=*/-1), quick);
  }

  /// Verifies both ends of a dimension without buckets, since no guard can exclude its values.
  void addEnds(const std::string &name) {
    SymbolValues least = low, most = raised(low, name, INT64_MAX);
    least[name] = clampTo(problem, name, 0);
    addEnd(least, name);
    if (!isVouched(Dim::symbol(name), most, std::greater_equal()) && !addEnd(most, name))
      result.obstacle = fmt::format(
          "the op is too large to simulate at {0}={1}, the end of that range. Narrow the range "
          "with --dim {0}={2}..N; up to 4096, `warpsmith tune --candidate` checks it on a card",
          name, most[name], low[name]);
  }

  const Problem &problem;
  Dim extent;
  int64_t multiple;
  ArrayRef<SymbolValues> vouched;
  /// The op's dimensions that its bucket extent depends on, and the rest of them.
  std::vector<std::string> growing, others;
  SmallVector<graph::RequireAttr> requirements;
  /// The least sizes that give the kernel work, and those with the longest verified bucket extent.
  SymbolValues low, longest;
  Verification result;
};

} // namespace

Verification planVerification(const Problem &problem, const Candidate &candidate,
                              ArrayRef<SymbolValues> vouched) {
  return VerificationPlanner(problem, candidate, vouched).plan();
}

} // namespace warpsmith::trial
