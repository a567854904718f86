#include "compiler/retarget/read/Fit.h"

#include "support/Error.h"

namespace warpsmith::retarget {

using Kind = Subscript::Kind;

Fit::Fit(std::span<const Tensor> tensors, uint32_t output, uint32_t index, const Formula *formula,
         llvm::ArrayRef<Source> given)
    : formula(formula), example(index), tensors(tensors), output(output) {
  for (const Source &source : given)
    sources.push_back(candidatesFor(source));
  std::ranges::sort(sources, {}, [](const Candidates &c) { return c.example.formula->hash; });
}

Kind Fit::kindOf(const Source &source, int operand, int axis) const {
  const Line &line = source.lines[operand];
  if (axis == line.axis)
    return operand == 2 ? Kind::Key : Kind::Depth;
  if (operand == 1 && axis == source.keyAxis)
    return Kind::Key;
  return tensors[line.tensor].shape[axis] == 1 ? Kind::Zero : Kind::Output;
}

Fit::Candidates Fit::candidatesFor(const Source &source) const {
  const Tensor &result = tensors[output];
  llvm::SmallVector<int64_t, 9> place;
  for (int axis = 0; axis < result.rank(); ++axis)
    place.push_back(result.coordinate(example, axis));

  Candidates candidates{source};
  for (int operand = 0; operand < source.formula->tensorCount(); ++operand) {
    const Line &line = source.lines[operand];
    const Tensor &input = tensors[line.tensor];
    candidates.axes[operand].assign(input.rank(), 0);
    for (int axis = 0; axis < input.rank(); ++axis) {
      if (kindOf(source, operand, axis) != Kind::Output)
        continue;
      int64_t extent = input.shape[axis], coordinate = input.coordinate(line.origin, axis);
      uint8_t &followed = candidates.axes[operand][axis];
      for (int other = 0; other < result.rank(); ++other)
        if (int64_t whole = result.shape[other]; whole % extent == 0)
          followed |= (place[other] / (whole / extent) == coordinate) << other;
      if (!followed)
        refuse("it reads {}, and none of its own coordinates gives that of axis {}",
               input.describe(line.origin), axis);
    }
  }
  if (source.keyAxis < 0)
    return candidates;

  // An end that is also the end of all keys only says that the band reaches at least so far.
  int64_t lastOfAll = tensors[source.lines[1].tensor].shape[source.keyAxis] - 1;
  place.push_back(0);
  for (int64_t row : place) {
    int64_t first = source.keys.first - row, last = source.keys.last - row;
    candidates.bands.push_back({{source.keys.first == 0 ? INT64_MIN : first, first},
                                {last, source.keys.last == lastOfAll ? INT64_MAX : last}});
  }
  return candidates;
}

void Fit::merge(Candidates &kept, const Candidates &other) const {
  const Source &source = other.example;
  for (int operand = 0; operand < source.formula->tensorCount(); ++operand) {
    const Line &line = source.lines[operand];
    const Tensor &input = tensors[line.tensor];
    for (int axis = 0; axis < input.rank(); ++axis) {
      Kind kind = kindOf(source, operand, axis);
      if (kind != kindOf(kept.example, operand, axis))
        refuse("it sums over another axis of '{}' than the elements before it", input.name);
      if (kind == Kind::Output && !(kept.axes[operand][axis] &= other.axes[operand][axis]))
        refuse("it reads {}, whose axis {} breaks the rule of the elements before it",
               input.describe(line.origin), axis);
    }
  }
  auto narrow = [](Interval &a, const Interval &b) {
    a = {std::max(a.least, b.least), std::min(a.most, b.most)};
  };
  for (auto [band, theirs] : llvm::zip_equal(kept.bands, other.bands)) {
    narrow(band.first, theirs.first);
    narrow(band.last, theirs.last);
  }
  if (!kept.bands.empty() && llvm::none_of(kept.bands, std::mem_fn(&Band::isPossible)))
    refuse("it has keys {} to {}, which lie in no one band with those of the elements before it",
           source.keys.first, source.keys.last);
}

void Fit::merge(const Fit &other) {
  for (auto [kept, theirs] : llvm::zip_equal(sources, other.sources))
    merge(kept, theirs);
}

/// Any choice is right, as the other axes become a batch. The longest make the best tiles.
void Fit::chooseAxes(Access &access, const Candidates &candidates) const {
  const Tensor &result = tensors[output];
  auto longestOwnAxis = [&](const std::vector<Subscript> &own, auto isAllowed) {
    int longest = -1;
    for (const Subscript &subscript : own) {
      auto movesAlong = [&](const std::vector<Subscript> &subscripts) {
        return std::ranges::count(subscripts, subscript.axis, &Subscript::axis) > 0;
      };
      if (subscript.kind == Kind::Output && llvm::count_if(access.subscripts, movesAlong) == 1 &&
          isAllowed(subscript.axis) &&
          (longest < 0 || result.shape[subscript.axis] > result.shape[longest]))
        longest = subscript.axis;
    }
    return longest;
  };
  llvm::ArrayRef<Band> bands = candidates.bands;
  access.rowAxis = longestOwnAxis(access.subscripts.front(), [&](int axis) {
    return bands.empty() || bands[axis].isPossible();
  });
  if (access.formula->op != Op::LogSumExp)
    access.columnAxis = longestOwnAxis(access.subscripts.back(), [](int) { return true; });
  if (bands.empty())
    return;

  const Band &band = access.rowAxis < 0 ? bands.back() : bands[access.rowAxis];
  if (!band.isPossible())
    refuse("its keys depend on another coordinate than the query's");
  if (band.first.least != INT64_MIN)
    access.firstKey = band.first.least;
  if (band.last.most != INT64_MAX)
    access.lastKey = band.last.most;
}

Access Fit::finish(const Candidates &candidates) const {
  const Source &source = candidates.example;
  Access access{source.formula};
  for (int operand = 0; operand < source.formula->tensorCount(); ++operand) {
    const Tensor &input = tensors[source.lines[operand].tensor];
    std::vector<Subscript> &subscripts = access.subscripts.emplace_back();
    for (int axis = 0; axis < input.rank(); ++axis) {
      Subscript subscript{kindOf(source, operand, axis)};
      if (subscript.kind == Kind::Output) {
        subscript.axis = std::countr_zero(candidates.axes[operand][axis]);
        subscript.divisor = tensors[output].shape[subscript.axis] / input.shape[axis];
        if (std::ranges::count(subscripts, subscript.axis, &Subscript::axis))
          refuse("it reads a diagonal of '{}'", input.name);
      }
      subscripts.push_back(subscript);
    }
  }
  if (source.formula->op != Op::Element)
    chooseAxes(access, candidates);
  return access;
}

Definition Fit::finish() const {
  Definition definition{output, formula};
  for (const Candidates &candidates : sources)
    definition.accesses.push_back(finish(candidates));
  return definition;
}

} // namespace warpsmith::retarget
