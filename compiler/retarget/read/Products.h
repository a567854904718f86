// Reads chains of mma as products of the inputs' rows and columns.

#pragma once

#include "compiler/description/Invocation.h"
#include "compiler/retarget/read/Coverage.h"

#include <deque>

namespace warpsmith::retarget {

using description::Tensor;

/// The elements of a tensor that differ only along `axis`. Without an axis, one element.
struct Line {
  auto operator<=>(const Line &) const = default;

  uint32_t tensor = 0;
  /// The index of the first.
  uint32_t origin = 0;
  int axis = -1;
};

/// The sum over all of two lines, plus `start`.
struct Product {
  Line left, right;
  Term start;
};

/// Something known about some of a block's terms or vectors. References stay valid.
template <typename T>
class Memo {
public:
  const T *find(uint32_t key) const {
    return key < places.size() && places[key] ? &values[places[key] - 1] : nullptr;
  }
  const T &set(uint32_t key, T value) {
    if (key >= places.size())
      places.resize(key + key / 2 + 1);
    places[key] = values.size() + 1;
    return values.emplace_back(std::move(value));
  }

private:
  std::vector<uint32_t> places;
  std::deque<T> values;
};

/// Like the other readers, it refuses what it cannot read, with a clause that says why.
class ProductReader {
public:
  /// A vector of input elements and zeros.
  struct Strip {
    Line line;
    Positions positions;
  };

  ProductReader(const Terms &terms, std::span<const Tensor> tensors)
      : terms(terms), tensors(tensors) {}

  /// `dot` is the last of a chain, which must cover one axis of each factor once.
  const Product &read(Term dot);

  /// The axis along which the members of `vector` lie. Nothing if it has only one element.
  std::optional<int> findAxis(uint32_t vector) const;
  const Strip &readStrip(uint32_t vector, int axis);

  /// The one axis in which two elements differ. Nothing if there are none or several.
  std::optional<int> axisBetween(uint32_t tensor, uint32_t a, uint32_t b) const;
  /// Splits an index into its coordinate along `axis`, and the index of the first element there.
  std::pair<int32_t, uint32_t> split(uint32_t tensor, uint32_t index, int axis) const;
  bool hasAxis(uint32_t tensor, int axis) const { return axis < tensors[tensor].rank(); }
  int64_t extentOf(uint32_t tensor, int axis) const { return tensors[tensor].shape[axis]; }

private:
  const Terms &terms;
  std::span<const Tensor> tensors;
  Memo<Strip> strips;
  Memo<Product> products;
};

} // namespace warpsmith::retarget
