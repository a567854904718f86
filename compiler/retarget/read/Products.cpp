#include "compiler/retarget/read/Products.h"

#include "support/Error.h"

namespace warpsmith::retarget {

std::pair<int32_t, uint32_t> ProductReader::split(uint32_t tensor, uint32_t index, int axis) const {
  uint32_t position = tensors[tensor].coordinate(index, axis);
  return {position, index - position * tensors[tensor].denseStrides[axis]};
}

std::optional<int> ProductReader::axisBetween(uint32_t tensor, uint32_t a, uint32_t b) const {
  for (int axis = 0; a != b && axis < tensors[tensor].rank(); ++axis)
    if (split(tensor, a, axis).second == split(tensor, b, axis).second)
      return axis;
  return std::nullopt;
}

std::optional<int> ProductReader::findAxis(uint32_t vector) const {
  if (const Strip *strip = strips.find(vector))
    return strip->line.axis;
  const Node *first = nullptr;
  for (Term member : terms.vector(vector).members) {
    const Node &node = terms[member];
    if (node.op != Op::Element)
      continue;
    first = first ? first : &node;
    if (node.a == first->a)
      if (std::optional<int> axis = axisBetween(node.a, first->b, node.b))
        return axis;
  }
  return std::nullopt;
}

const ProductReader::Strip &ProductReader::readStrip(uint32_t vector, int axis) {
  if (const Strip *strip = strips.find(vector); strip && strip->line.axis == axis)
    return *strip;
  Strip strip;
  for (auto [member, position] : llvm::zip(terms.vector(vector).members, strip.positions.at)) {
    const Node &node = terms[member];
    position = Positions::zero;
    if (terms.isConstant(member, 0))
      continue;
    if (node.op == Op::Constant)
      refuse("a factor of an mma has the constant {}", node.constant());
    if (node.op != Op::Element)
      refuse("a factor of an mma is no element of an input: PTX line {} computes it", node.line);
    position = Positions::astray;
    if (!hasAxis(node.a, axis))
      continue;
    auto [along, origin] = split(node.a, node.b, axis);
    if (strip.line.axis < 0)
      strip.line = {node.a, origin, axis};
    if (strip.line == Line{node.a, origin, axis})
      position = along;
  }
  if (strip.line.axis < 0)
    refuse("a factor of an mma is not one row or column of a tensor");
  strip.positions.finish();
  return strips.set(vector, strip);
}

const Product &ProductReader::read(Term dot) {
  if (const Product *known = products.find(dot))
    return *known;
  std::optional<int> leftAxis, rightAxis;
  for (Term link = dot; terms.is(link, Op::Dot) && !(leftAxis && rightAxis); link = terms[link].c) {
    leftAxis = leftAxis ? leftAxis : findAxis(terms[link].a);
    rightAxis = rightAxis ? rightAxis : findAxis(terms[link].b);
  }
  if (!leftAxis || !rightAxis)
    refuse("the factors of PTX line {} are not rows or columns of the inputs", terms[dot].line);

  Product product{readStrip(terms[dot].a, *leftAxis).line, readStrip(terms[dot].b, *rightAxis).line,
                  dot};
  int64_t depth = extentOf(product.left.tensor, *leftAxis);
  if (int64_t other = extentOf(product.right.tensor, *rightAxis); other != depth)
    refuse("a product sums over {} elements of '{}', but over {} of '{}'", depth,
           tensors[product.left.tensor].name, other, tensors[product.right.tensor].name);
  Coverage coverage(depth, "term");
  for (; terms.is(product.start, Op::Dot); product.start = terms[product.start].c) {
    const Node &link = terms[product.start];
    const Strip &left = readStrip(link.a, *leftAxis), &right = readStrip(link.b, *rightAxis);
    if (left.line != product.left || right.line != product.right)
      refuse("PTX line {} adds to a product of other rows or columns", link.line);
    coverage.addProducts(left.positions, right.positions);
  }
  coverage.require({0, static_cast<int32_t>(depth - 1)});
  return products.set(dot, product);
}

} // namespace warpsmith::retarget
