#include "compiler/retarget/read/Pointwise.h"

#include "support/Error.h"

namespace warpsmith::retarget {

const Formula *PointwiseReader::add(const Source &source) {
  auto *same = llvm::find_if(sources, [&](const Source &s) { return s.formula == source.formula; });
  if (same == sources.end())
    sources.push_back(source);
  else if (*same != source)
    refuse("a value combines different elements of one tensor or product");
  return source.formula;
}

const Formula *PointwiseReader::read(Term term) {
  constexpr int mostNodes = 256;
  if (const Formula *formula = known.lookup(term))
    return formula;
  if (++visited > mostNodes)
    refuse("a value takes more than {} operations besides its products", mostNodes);
  const Formula *formula = readNode(term);
  known[term] = formula;
  return formula;
}

const Formula *PointwiseReader::readNode(Term term) {
  const Node &node = terms[term];
  if (node.has(Node::HasWeight) && readWeighted)
    if (const Formula *formula = readWeighted(term, *this))
      return formula;

  switch (node.op) {
  case Op::Unknown:
    refuse("{}", terms.explain(term));
  case Op::Constant:
    return formulas.constant(node.constant());
  case Op::Element:
    return add({formulas.get({.op = Op::Element, .tensors = {node.a}}), {{{node.a, node.b}}}});
  case Op::Dot: {
    const auto &[left, right, start] = products.read(term);
    const Formula *product = add(
        {formulas.get({.op = Op::Product, .tensors = {left.tensor, right.tensor}}), {left, right}});
    return terms.isConstant(start, 0)
               ? product
               : formulas.get({.op = Op::Add, .operands = {product, read(start)}});
  }
  case Op::Convert:
    if (node.type == ElementType::F32)
      return read(node.a);
    return formulas.get({.op = Op::Convert, .type = node.type, .operands = {read(node.a)}});
  default:
    Formula formula{node.op};
    for (int index = 0; index < arityOf(node.op); ++index)
      formula.operands[index] = read(node.operand(index));
    return formulas.get(formula);
  }
}

} // namespace warpsmith::retarget
