#include "dialects/graph/Caches.h"

using namespace mlir;

namespace warpsmith::graph {

std::optional<CacheExtents> getCacheExtents(func::FuncOp model) {
  auto extents = model->getAttrOfType<sym::DimsAttr>(cacheAttr);
  if (!extents)
    return std::nullopt;
  return CacheExtents{extents.getValues()[0], extents.getValues()[1]};
}

std::optional<unsigned> getContinuedInput(func::FuncOp model, unsigned output) {
  auto input = model.getResultAttrOfType<IntegerAttr>(output, growsAttr);
  return input ? std::optional<unsigned>(input.getInt()) : std::nullopt;
}

bool usesDeviceLength(const Dim &value) {
  return llvm::is_contained(value.symbols(), cache::length);
}

static Dim extreme(const Dim &size, bool greatest);

static Dim extreme(const Atom &atom, bool greatest) {
  if (!usesDeviceLength(Dim::of(atom)))
    return Dim::of(atom);
  if (atom.isLeaf())
    return greatest ? Dim::symbol(cache::longest) : 0;
  Dim lhs = extreme(atom.lhs, greatest);
  if (atom.kind == Atom::Kind::FloorDiv)
    return floorDiv(lhs,
                    usesDeviceLength(atom.rhs) ? max(extreme(atom.rhs, !greatest), 1) : atom.rhs);
  Dim rhs = extreme(atom.rhs, greatest);
  return atom.kind == Atom::Kind::Min ? min(lhs, rhs) : max(lhs, rhs);
}

/// Term by term. What is multiplied in a size is itself a size, and so not negative.
static Dim extreme(const Dim &size, bool greatest) {
  Dim sum;
  for (const Term &term : size.terms()) {
    Dim part = term.coefficient;
    for (const Atom &atom : term.factors)
      part *= extreme(atom, greatest == (term.coefficient > 0));
    sum += part;
  }
  return sum;
}

Dim boundOnHost(const Dim &size) {
  return usesDeviceLength(size) ? extreme(size, /*greatest=*/true) : size;
}

} // namespace warpsmith::graph
