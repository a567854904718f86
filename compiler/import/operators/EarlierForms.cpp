// The forms that operators had before opset 11, each spelled as the operator that replaced it.

#include "compiler/import/Node.h"
#include "compiler/import/Operators.h"

#include <cfloat>

using namespace mlir;

namespace warpsmith::import {
namespace {

/// An attribute that has since become an input.
Value asInput(Node &n, StringRef attribute) {
  return n.extents(graph::toDims(n.get<std::vector<int64_t>>(attribute)));
}

void importBatchNormalization(Node &n) {
  Value x = n.input(0, Floats, 2);
  // With `spatial` off, each element of a sample is a channel.
  auto flatten = [&](Value y, int64_t from) {
    return n.flag("spatial", true) ? y : n.mergeAxes(y, from, rankOf(y));
  };
  SmallVector<Value> inputs{flatten(x, 1)};
  for (size_t i = 1; i < 5; ++i)
    inputs.push_back(flatten(n.input(i), 0));
  n.emit(n.reshape(n.apply("BatchNormalization", inputs, n.pick("epsilon")), shapeOf(x)));
}

void importClip(Node &n) {
  Value x = n.input(0, Floats);
  n.emit(n.apply("Clip", {x, n.fill({}, elementTypeOf(x), n.real("min", -FLT_MAX)),
                          n.fill({}, elementTypeOf(x), n.real("max", FLT_MAX))}));
}

void importDropout(Node &n) {
  Value x = n.input(0, Floats);
  n.emit(x);
  n.emit(n.fill(shapeOf(x), elementTypeOf(x), 1));
}

/// A negative index chose no class.
void importOneHot(Node &n) {
  Value indices = n.map({n.cast(n.input(0, Numbers), n.i64())},
                        [](Expr index) { return select(index < 0, 0x1p62, index); });
  n.emit(n.apply("OneHot", {indices, n.input(1), n.input(2)}, n.pick("axis")));
}

void importPad(Node &n) {
  Value x = n.input(0), value = n.cast(n.fill({}, n.f32(), n.real("value", 0)), elementTypeOf(x));
  n.emit(n.apply("Pad", {x, asInput(n, "pads"), value}, n.pick("mode")));
}

void importSlice(Node &n) {
  n.emit(n.apply("Slice", {n.input(0), asInput(n, "starts"), asInput(n, "ends"),
                           n.has("axes") ? asInput(n, "axes") : Value()}));
}

/// Resize and Upsample. The nearest element is the one before a position along an axis that grows,
/// and the one after it along an axis that shrinks.
void importResize(Node &n) {
  Value scales = n.has("scales") ? n.apply("Constant", {},
                                           {{"value_floats", n.get<std::vector<double>>("scales")}})
                                 : n.input(1, Floats);
  StringRef mode = n.choice("mode", {"nearest", "linear"});
  auto resize = [&](Value x, Value by, std::string rounding) {
    return n.apply("Resize", {x, Value(), by},
                   {{"coordinate_transformation_mode", std::string("asymmetric")},
                    {"mode", mode.str()},
                    {"nearest_mode", std::move(rounding)}});
  };
  if (mode == "linear")
    return n.emit(resize(n.input(0), scales, "floor"));
  Value shrunk =
      resize(n.input(0), n.map({scales}, [](Expr by) { return select(by < 1, by, 1); }), "ceil");
  n.emit(resize(shrunk, n.map({scales}, [](Expr by) { return select(by < 1, 1, by); }), "floor"));
}

void importScatter(Node &n) {
  n.emit(n.apply("ScatterElements", {n.input(0), n.input(1), n.input(2)}, n.pick("axis")));
}

} // namespace

OperatorTable getEarlierForms() {
  static const Operator table[] = {
      {"BatchNormalization", 5, importBatchNormalization, "epsilon momentum spatial", "", 9},
      {"Clip", 1, importClip, "max min", "", 11},
      {"Dropout", 1, importDropout, "ratio", "", 10},
      {"OneHot", 3, importOneHot, "axis", "", 11},
      {"Pad", 1, importPad, "mode pads value", "", 11},
      {"Resize", 2, importResize, "mode", "", 11},
      {"Scatter", 3, importScatter, "axis"},
      {"Slice", 1, importSlice, "axes ends starts", "", 10},
      {"Upsample", 2, importResize, "mode scales"},
  };
  return table;
}

} // namespace warpsmith::import
