#include "compiler/import/Symbols.h"

#include "dialects/symbolic/TrimRange.h"
#include "support/Error.h"

using namespace mlir;

namespace warpsmith::import {
namespace {

bool isExtremum(const Atom &atom) {
  return atom.kind == Atom::Kind::Min || atom.kind == Atom::Kind::Max;
}

/// The operands of a min or max, ordered as they must be for it to equal `chosen`.
std::pair<Dim, Dim> getOrder(const Atom &atom, const Dim &chosen) {
  const Dim &other = chosen == atom.lhs ? atom.rhs : atom.lhs;
  return atom.kind == Atom::Kind::Min ? std::pair(chosen, other) : std::pair(other, chosen);
}

/// Searches for a choice of operand in each min and max that makes `dim` zero.
bool findChoices(const Dim &dim, int depth, SmallVectorImpl<std::pair<Dim, Dim>> &orders) {
  std::optional<Atom> innermost;
  dim.walk([&](const Atom &atom) {
    if (!innermost && isExtremum(atom))
      innermost = atom;
  });
  if (!innermost || depth == 0)
    return dim == 0;
  for (const Dim &chosen : {innermost->lhs, innermost->rhs}) {
    orders.push_back(getOrder(*innermost, chosen));
    Dim resolved = dim.substitute([&](const Atom &atom) {
      return atom == *innermost ? std::optional(chosen) : std::nullopt;
    });
    if (findChoices(resolved, depth - 1, orders))
      return true;
    orders.pop_back();
  }
  return false;
}

/// The value of `name` that makes `zero` zero, if that needs no division.
std::optional<Dim> isolate(const Dim &zero, StringRef name) {
  auto [slope, rest] = zero.splitMultiples(Dim::symbol(name));
  if (!slope.isConstant() || llvm::is_contained(rest.symbols(), name))
    return std::nullopt;
  return (-rest).divideExactly(slope);
}

bool isPolynomial(const Dim &dim) {
  bool plain = true;
  dim.walk([&](const Atom &atom) { plain &= atom.isLeaf(); });
  return plain;
}

/// The terms that both sides of a comparison have, but for a constant.
Dim getSharedTerms(const Dim &a, const Dim &b) {
  std::vector<Term> shared;
  llvm::copy_if(a.terms(), std::back_inserter(shared), [&](const Term &term) {
    return !term.factors.empty() && llvm::is_contained(b.terms(), term);
  });
  return Dim::sum(std::move(shared));
}

} // namespace

void Symbols::declare(StringRef name, Interval range, bool endsMask) {
  if (ranges.symbols().contains(std::string_view(name)))
    return;
  declared.push_back({name.str(), endsMask});
  ranges.setSymbol(name, range);
}

Symbols::Declared *Symbols::find(StringRef name) {
  auto symbol = std::ranges::find(declared, name, &Declared::name);
  return symbol == declared.end() ? nullptr : &*symbol;
}

void Symbols::noteOutputExtent(StringRef name) {
  if (Declared *symbol = find(name))
    symbol->isOutputExtent = true;
}

void Symbols::noteRead(const Dim &dim) {
  for (const std::string &name : dim.symbols())
    find(name)->isRead = true;
}

void Symbols::apply(ArrayRef<DimSetting> settings) {
  for (const DimSetting &setting : settings) {
    Declared *symbol = find(setting.name);
    if (llvm::count(llvm::map_range(settings, std::mem_fn(&DimSetting::name)), setting.name) > 1)
      refuse("--dim {} is given twice", setting.name);
    if (!symbol) {
      waiting.push_back(setting);
      continue;
    }
    symbol->setting = {setting.lo, setting.hi};
    ranges.setSymbol(setting.name, *symbol->setting);
  }
}

void Symbols::checkSettings() const {
  for (const DimSetting &setting : waiting) {
    if (used.settings.contains(setting.name))
      continue;
    if (declared.empty())
      refuse("--dim {}: the model has no dynamic dimensions", setting.name);
    refuse("--dim {}: the model has no such dimension; it has {}", setting.name,
           llvm::join(llvm::map_range(declared, std::mem_fn(&Declared::name)), ", "));
  }
}

std::string Symbols::takeName(const std::string &wanted) {
  // The name goes into the manifest and into `--dim`, and a `$` would make it the compiler's own.
  std::string stem = wanted;
  std::ranges::replace_if(
      stem, [](char c) { return !llvm::isAlnum(c) && c != '/' && c != '.'; }, '_');
  std::string name = stem;
  for (size_t copy = used.names.size();
       (find(name) && !find(name)->isInner) || !used.names.insert(name).second; ++copy)
    name = fmt::format("{}.{}", stem, copy);
  return name;
}

void Symbols::declareInner(StringRef name, int64_t most, const std::string &subject) {
  if (!find(name)) {
    Interval range{0, std::clamp<int64_t>(most, 0, INT32_MAX)};
    auto setting = std::ranges::find(waiting, name, &DimSetting::name);
    if (setting != waiting.end())
      range = {setting->lo, setting->hi}, used.settings.insert(setting->name);
    declare(name, range);
    declared.back().isInner = declared.back().isRead = true;
    declared.back().checked = {};
    declared.back().raisedBy = declared.back().limitedBy =
        fmt::format("{}: it finds a size outside {}..{}, the range that --dim {}=LO..HI sets",
                    subject, range.lo, range.hi, name.str());
  }
  if (find(name)->time == 0)
    find(name)->time = ++used.symbols;
}

bool Symbols::isKnown(StringRef name) const {
  auto symbol = std::ranges::find(declared, name, &Declared::name);
  return symbol != declared.end() && (!symbol->isInner || symbol->time > 0);
}

void Symbols::enterBody(StringRef index, const Dim &count, const std::string &subject) {
  equalities.clear();
  checks.clear();
  repeats.clear();
  std::erase_if(inequalities, [&](const Requirement &known) {
    return !llvm::all_of((known.lhs - known.rhs).symbols(),
                         [&](StringRef name) { return isKnown(name); });
  });
  // An earlier pass has declared out here the symbols that outlive the body.
  for (Declared &symbol : declared)
    if (!isKnown(symbol.name))
      substitutions.erase(symbol.name);
  std::erase_if(declared,
                [](const Declared &symbol) { return symbol.isInner && symbol.time == 0; });
  keepDeclaredRanges();

  Interval most = ranges.bounds(count);
  declareInner(index, most.hi - 1, subject);
  for (Declared &symbol : declared) {
    symbol.checked = ranges.getSymbol(symbol.name);
    symbol.replacedBy.clear();
  }
  rounds.push_back(Dim::symbol(index));
  if (!provablyAtMost(count, 0))
    requireAtMost(rounds.back() + 1, count, subject + ": a round must be one of the loop's");
}

void Symbols::keepDeclaredRanges() {
  Ranges kept;
  for (const Declared &symbol : declared)
    kept.setSymbol(symbol.name, ranges.getSymbol(symbol.name));
  ranges = kept;
}

Dim Symbols::simplify(const Dim &dim) const {
  if (dim.isConstant())
    return dim;
  Dim current = ranges.simplify(dim.substituteSymbols([&](StringRef name) -> std::optional<Dim> {
    auto found = substitutions.find(std::string_view(name));
    return found == substitutions.end() ? std::nullopt : std::optional(found->second);
  }));
  if (inequalities.empty())
    return current;
  return current.substitute([&](const Atom &atom) -> std::optional<Dim> {
    if (isExtremum(atom))
      for (const Dim &chosen : {atom.lhs, atom.rhs})
        if (auto [low, high] = getOrder(atom, chosen); provablyAtMost(low, high))
          return chosen;
    return std::nullopt;
  });
}

bool Symbols::provablyAtMost(const Dim &a, const Dim &b) const {
  return ranges.provablyLessOrEqual(a, b) ||
         llvm::any_of(inequalities, [&](const Requirement &known) {
           return ranges.provablyLessOrEqual(a - b, known.lhs - known.rhs);
         });
}

void Symbols::requireEqual(const Dim &a, const Dim &b, const std::string &why) {
  Dim lhs = simplify(a), rhs = simplify(b), gap = lhs - rhs;
  if (gap == 0)
    return;
  if (gap.hasOverflowed() || provablyAtMost(lhs + 1, rhs) || provablyAtMost(rhs + 1, lhs))
    refuse("{}, but {} is not {}", why, lhs, rhs);
  if (chooseExtrema(gap, why) || solve(gap, why))
    return;
  if (llvm::none_of(equalities,
                    [&](const Requirement &known) { return known.lhs - known.rhs == gap; }))
    equalities.push_back({lhs, rhs, why});
}

/// `a <= b` in its simplest form, unless it is proved. Refuses it if it can never hold.
std::optional<Symbols::Requirement> Symbols::getOpenRequirement(const Dim &a, const Dim &b,
                                                                const std::string &why) const {
  Dim lhs = simplify(a), rhs = simplify(b);
  if (provablyAtMost(lhs, rhs))
    return std::nullopt;
  if ((rhs - lhs).hasOverflowed() || provablyAtMost(rhs + 1, lhs))
    refuse("{}, but {} exceeds {}", why, lhs, rhs);
  Dim shared = getSharedTerms(lhs, rhs);
  lhs -= shared;
  rhs -= shared;
  // Write `past + seq - total <= 0` as `past + seq <= total`, from which more can be inferred.
  if (rhs == 0 && shared != 0) {
    std::vector<Term> negative = lhs.terms();
    std::erase_if(negative, [](const Term &term) { return term.coefficient > 0; });
    rhs = -Dim::sum(std::move(negative));
    lhs += rhs;
  }
  return Requirement{lhs, rhs, why};
}

void Symbols::requireAtMost(const Dim &a, const Dim &b, const std::string &why) {
  std::optional<Requirement> open = getOpenRequirement(a, b, why);
  if (!open)
    return;
  narrow(open->rhs - open->lhs, why);
  if (!ranges.provablyLessOrEqual(open->lhs, open->rhs))
    inequalities.push_back(*open);
  learned = true;
}

void Symbols::checkAtLaunch(const Dim &a, const Dim &b, const std::string &why) {
  std::optional<Requirement> open = getOpenRequirement(a, b, why);
  if (open && llvm::none_of(checks, [&](const Requirement &known) {
        return known.lhs == open->lhs && known.rhs == open->rhs;
      }))
    checks.push_back(*open);
}

bool Symbols::assumeAtMost(const Dim &a, const Dim &b, const std::string &why) {
  Dim lhs = simplify(a), rhs = simplify(b);
  if (provablyAtMost(lhs, rhs))
    return true;
  Ranges nonEmpty = ranges;
  for (const auto &[name, range] : ranges.symbols())
    if (!find(name)->isInner)
      nonEmpty.setSymbol(name, {std::min(std::max<int64_t>(range.lo, 1), range.hi), range.hi});
  if (!nonEmpty.provablyLessOrEqual(lhs, rhs))
    return false;
  requireAtMost(lhs, rhs, why);
  return true;
}

bool Symbols::allowRepeat(const Dim &extent, const Dim &other, const std::string &why) {
  if (extent == other || !extent.getSymbol() || !other.getSymbol())
    return false;
  const Declared *single = find(*extent.getSymbol()), *full = find(*other.getSymbol());
  Interval range = ranges.getSymbol(single->name), fullRange = ranges.getSymbol(full->name);
  // The result has the extent that an output names, or else one with a setting, or else the first.
  auto yields = [](const Declared *symbol) {
    return std::tuple(!symbol->isOutputExtent, !symbol->setting, symbol);
  };
  if (!rounds.empty() || full->isInner || yields(single) < yields(full) || single->isRead ||
      single->endsMask || full->endsMask || range.lo > 1 || range.hi < fullRange.hi ||
      !isFree(*single) || !isFree(*full))
    return false;
  requireAtMost(extent, fullRange.hi, why);
  if (llvm::none_of(repeats, [&](const Requirement &known) {
        return known.lhs == extent && known.rhs == other;
      }))
    repeats.push_back({extent, other, why});
  return true;
}

/// Trims from each symbol's range the values for which the expression is surely negative.
void Symbols::narrow(const Dim &nonNegative, const std::string &why) {
  for (const std::string &name : nonNegative.symbols()) {
    Interval range = ranges.getSymbol(name);
    auto [lo, hi] = trimRange(ranges, name, nonNegative);
    if (lo > hi)
      refuse("{}, but no value of {} in {}..{} allows that", why, name, range.lo, range.hi);
    if (hi < range.hi)
      find(name)->limitedBy = why;
    if (lo > range.lo)
      find(name)->raisedBy = why;
    ranges.setSymbol(name, {lo, hi});
  }
}

/// `min(seq, 512) == seq` is `seq <= 512`.
bool Symbols::chooseExtrema(const Dim &zero, const std::string &why) {
  SmallVector<std::pair<Dim, Dim>> orders;
  if (!findChoices(zero, /*depth=*/6, orders))
    return false;
  for (const auto &[low, high] : orders)
    if (provablyAtMost(high + 1, low))
      return false;
  for (const auto &[low, high] : orders)
    requireAtMost(low, high, why);
  return true;
}

/// Eliminates a symbol: if possible one that is a plain sum of others, has no setting, and was
/// declared late. Its value must be known whenever it is itself. The tensors around a body already
/// have their shapes, so a body eliminates none.
bool Symbols::solve(const Dim &zero, const std::string &why) {
  if (!rounds.empty())
    return false;
  size_t latest = 0;
  for (const std::string &name : zero.symbols())
    latest = std::max(latest, find(name)->time);
  const Declared *best = nullptr;
  std::pair<bool, bool> bestScore;
  for (const Declared &symbol : declared) {
    std::optional<Dim> value = isolate(zero, symbol.name);
    if (!value || symbol.time < latest)
      continue;
    std::pair score(Ranges().provablyNonNegative(*value), !symbol.setting);
    if ((score.first || isPolynomial(zero)) && (!best || score >= bestScore)) {
      best = &symbol;
      bestScore = score;
    }
  }
  if (best)
    substitute(*best, *isolate(zero, best->name), why);
  return best != nullptr;
}

void Symbols::substitute(const Declared &symbol, const Dim &value, const std::string &why) {
  for (auto &[name, known] : substitutions)
    known = known.substituteSymbol(symbol.name, value);
  substitutions[symbol.name] = value;
  find(symbol.name)->replacedBy = why;
  learned = true;

  Interval range = ranges.getSymbol(symbol.name);
  std::string inRange = fmt::format("{}, so {} is {} and must be in {}..{}", why, symbol.name,
                                    value, range.lo, range.hi);
  requireAtMost(range.lo, value, inRange);
  if (symbol.setting || (!symbol.limitedBy.empty() && !symbol.isInner))
    requireAtMost(value, range.hi, symbol.limitedBy.empty() ? inRange : symbol.limitedBy);
  for (const Requirement &known : std::exchange(inequalities, {}))
    requireAtMost(known.lhs, known.rhs, known.why);
}

bool Symbols::isFree(const Declared &symbol) const {
  return simplify(Dim::symbol(symbol.name)) == Dim::symbol(symbol.name);
}

bool Symbols::isConstrained(const Declared &symbol) const {
  return llvm::any_of(llvm::concat<const Requirement>(inequalities, equalities),
                      [&](const Requirement &known) {
                        return llvm::is_contained((known.lhs - known.rhs).symbols(), symbol.name);
                      });
}

void Symbols::equateRepeats() {
  for (const Requirement &known : repeats)
    if (const Declared &symbol = *find(*known.lhs.getSymbol());
        symbol.isRead || isConstrained(symbol))
      requireEqual(known.lhs, known.rhs, known.why);
}

/// Turns `past + seq <= mask length` into an equality. Exports would accept a longer mask, but that
/// is a caller's mistake, and refusing it removes a symbol from every kernel.
void Symbols::equateMaskLength() {
  for (const Declared &symbol : declared)
    // NOLINTNEXTLINE(performance-for-range-copy): `substitute` rewrites the list.
    for (Requirement known : inequalities)
      if (symbol.endsMask && known.rhs == Dim::symbol(symbol.name) &&
          known.lhs.terms().size() > 1 && isolate(known.rhs - known.lhs, symbol.name) == known.lhs)
        return substitute(symbol, known.lhs, known.why);
}

/// Replaces a dimension named like `past + seq` by that expression, but only if no node constrains
/// it, because exporters also write `past + 1` where the graph needs `past + seq`.
void Symbols::adoptDeclaredExpression() {
  for (const Declared &symbol : declared) {
    std::optional<Dim> value = Dim::parse(symbol.name);
    auto isOther = [&](const std::string &name) {
      return name != symbol.name && ranges.symbols().contains(name);
    };
    auto isRepeated = [&](const Requirement &known) {
      return known.lhs == Dim::symbol(symbol.name) || known.rhs == Dim::symbol(symbol.name);
    };
    if (symbol.isInner || isConstrained(symbol) || llvm::any_of(repeats, isRepeated))
      continue;
    if (value && isFree(symbol) && !value->hasOverflowed() && !value->hasCoordinates() &&
        !value->isConstant() && llvm::all_of(value->symbols(), isOther) &&
        !llvm::is_contained(simplify(*value).symbols(), symbol.name))
      return substitute(symbol, simplify(*value), "the model names a dimension by an expression");
  }
}

/// What was learned may have decided a branch or a size, so that a symbol is no longer read.
void Symbols::forgetUnusedSymbols() {
  auto isStale = [&](const Dim &dim) {
    return !llvm::all_of(dim.symbols(), [&](StringRef name) { return isKnown(name); });
  };
  learned |= std::erase_if(substitutions, [&](const auto &entry) {
               return !isKnown(entry.first) || isStale(entry.second);
             }) > 0;
  std::erase_if(inequalities,
                [&](const Requirement &known) { return isStale(known.lhs) || isStale(known.rhs); });
  std::erase_if(declared,
                [](const Declared &symbol) { return symbol.isInner && symbol.time == 0; });
  keepDeclaredRanges();
}

bool Symbols::finishPass() {
  forgetUnusedSymbols();
  if (!learned)
    equateRepeats();
  if (!learned)
    equateMaskLength();
  if (!learned)
    adoptDeclaredExpression();
  if (learned) {
    equalities.clear();
    checks.clear();
    repeats.clear();
    used = {.settings = used.settings};
    for (Declared &symbol : declared)
      symbol.time = 0;
  }
  return std::exchange(learned, false);
}

/// The loader checks the ranges of the inputs' dimensions. These do so for inner symbols, and for
/// whatever a body has narrowed.
SmallVector<graph::RequireAttr> Symbols::getRangeChecks(MLIRContext *context) const {
  using enum graph::Relation;
  SmallVector<graph::RequireAttr> all;
  for (const Declared &symbol : declared) {
    if (!symbol.isInner && rounds.empty())
      continue;
    Dim own = Dim::symbol(symbol.name);
    Interval range = ranges.getSymbol(symbol.name);
    if (auto value = substitutions.find(symbol.name); value != substitutions.end()) {
      if (!symbol.replacedBy.empty())
        all.push_back(
            graph::RequireAttr::get(context, own, Equal, value->second, symbol.replacedBy));
      continue;
    }
    if (range.lo > symbol.checked.lo)
      all.push_back(graph::RequireAttr::get(context, range.lo, AtMost, own, symbol.raisedBy));
    if (range.hi < symbol.checked.hi)
      all.push_back(graph::RequireAttr::get(context, own, AtMost, range.hi, symbol.limitedBy));
  }
  return all;
}

void Symbols::attachTo(func::FuncOp model) const {
  Ranges remaining;
  for (const Declared &symbol : declared) {
    Interval range = ranges.getSymbol(symbol.name);
    if (isFree(symbol) || symbol.isInner)
      remaining.setSymbol(symbol.name, range);
    if (symbol.setting && rounds.empty() && range.hi < symbol.setting->hi)
      emitWarning(model.getLoc()) << fmt::format("{} goes up to {}, not {} ({})", symbol.name,
                                                 range.hi, symbol.setting->hi, symbol.limitedBy);
  }
  graph::setRanges(model, remaining);

  SmallVector<graph::RequireAttr> requirements = getRangeChecks(model.getContext());
  auto add = [&](const Requirement &known, graph::Relation relation) {
    auto current = [&](const Dim &dim) { return ranges.simplify(dim); };
    requirements.push_back(graph::RequireAttr::get(model.getContext(), current(known.lhs), relation,
                                                   current(known.rhs), known.why));
  };
  for (const Requirement &known : llvm::concat<const Requirement>(inequalities, checks))
    if (!ranges.provablyLessOrEqual(known.lhs, known.rhs))
      add(known, graph::Relation::AtMost);
  for (const Requirement &known : equalities)
    add(known, graph::Relation::Equal);
  for (const auto &[single, full, why] : repeats) {
    auto distanceTo = [&](const Dim &wanted) { return max(single - wanted, wanted - single); };
    add({min(distanceTo(1), distanceTo(full)), 0,
         fmt::format("{}, so {} must be 1 or {}", why, single, full)},
        graph::Relation::Equal);
  }
  graph::setRequirements(model, requirements);
}

} // namespace warpsmith::import
