// Fourier transforms and mel filters. A signal here is `[rows, length, parts]`, where the parts are
// a real one, or a real and an imaginary one.

#include "compiler/import/Node.h"
#include "compiler/import/Operators.h"
#include "dialects/graph/OpKinds.h"

#include <complex>
#include <numbers>

using namespace mlir;

namespace warpsmith::import {
namespace {

/// A transform that no `graph.fourier` takes is one matrix product up to this length. Longer ones
/// are made of shorter ones.
constexpr int64_t longestProduct = 512;
/// Frames up to this length are transformed in f64. Vocoders take their phases as
/// `atan(imaginary / real)`, and in f32 both parts of a steady signal's bin often cancel to zero.
constexpr int64_t longestExactFrame = 32;
/// The tables of a transform are about as long as it is, and are computed while importing.
constexpr int64_t longestTransform = 1 << 22;

using Complex = std::complex<double>;

/// Transforms in one direction, unscaled, in `O(length * log(length))`.
class Fourier {
public:
  Fourier(Node &n, Type real, bool isInverse) : n(n), real(real), sign(isInverse ? 1 : -1) {}

  /// The first `bins` of the spectrum.
  Value transform(Value x, int64_t bins) {
    int64_t length = lengthOf(x);
    // Only primitives fold into constants.
    bool isFast = real.isF32() && graph::dependsOnInputs(x);
    if (isFast && graph::FourierOp::canTransform(length))
      return n.fourier(x, bins, sign > 0);
    if (length <= longestProduct)
      return multiplyByMatrix(x, bins);
    // A factor near 32 fills the tensor cores' tiles, and costs few operations for each element.
    double ideal = isFast ? std::max(std::sqrt(double(length)), 32.0) : 32;
    auto distance = [&](int64_t factor) { return std::abs(std::log(double(factor) / ideal)); };
    int64_t best = 0;
    for (int64_t factor = 2; factor <= longestProduct; ++factor)
      if (length % factor == 0 && (!best || distance(factor) < distance(best)))
        best = factor;
    return n.slice(best ? splitByFactor(x, best) : convolveWithChirp(x), 1, 0, bins);
  }

private:
  static int64_t lengthOf(Value x) { return shapeOf(x)[1].constantTerm(); }

  /// The root of unity that is `steps` of `period` around the circle.
  Complex getRoot(int64_t steps, int64_t period) const {
    return std::polar(1.0, sign * 2 * std::numbers::pi * double(steps % period) / double(period));
  }

  /// `[rows, columns, 2]`
  Value tabulate(int64_t rows, int64_t columns, function_ref<Complex(int64_t, int64_t)> entry) {
    graph::Array table{real, {rows, columns, 2}, {}};
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t column = 0; column < columns; ++column) {
        Complex value = entry(row, column);
        llvm::append_values(table.elements, graph::ofReal(value.real()),
                            graph::ofReal(value.imag()));
      }
    return n.constant(table);
  }

  /// The product of complex tensors, of which `a` may be real.
  Value multiply(Value a, Value b) {
    if (shapeOf(a).back() == 1)
      return n.map({a, b}, std::multiplies());
    auto getPart = [&](int64_t part) { return n.slice(a, rankOf(a) - 1, part, 1); };
    return n.map(
        {getPart(0), getPart(1), b, n.slice(b, rankOf(b) - 1, 1, 2, -1), n.iota(Dim(2), 0)},
        [](Expr re, Expr im, Expr own, Expr other, Expr part) {
          return re * own + im * select(equal(part, 0), -other, other);
        });
  }

  Value multiplyByMatrix(Value x, int64_t bins) {
    int64_t length = lengthOf(x), parts = shapeOf(x)[2].constantTerm();
    Value matrix = tabulate(length * parts, bins, [&](int64_t row, int64_t bin) {
      Complex root = getRoot(row / parts * bin, length);
      // The first and middle bins of a real signal are real. Exports spell `atan2` so that such a
      // negative number has a phase of -pi, not pi, unless a rounding error leans it upwards.
      if (parts == 1 && real.isF64() && 2 * bin % length == 0)
        return root.real() * Complex(1, -0x1p-60);
      return root * (row % parts ? Complex(0, 1) : 1);
    });
    return n.reshapeAxes(n.matmul(n.mergeAxes(x, 1, 3), n.mergeAxes(matrix, 1, 3)), 1, 2,
                         {bins, 2});
  }

  /// Cooley and Tukey's step: the signal becomes a matrix, whose columns and rows are transformed.
  Value splitByFactor(Value x, int64_t factor) {
    int64_t length = lengthOf(x), rest = length / factor;
    Dim rows = shapeOf(x)[0];
    auto transformColumns = [&](Value y) {
      Dim height = shapeOf(y)[1], width = shapeOf(y)[2];
      y = transform(n.mergeAxes(n.moveAxis(y, 2, 1), 0, 2), height.constantTerm());
      return n.reshapeAxes(y, 0, 1, {rows, width});
    };
    Value twiddles =
        tabulate(rest, factor, [&](int64_t i, int64_t k) { return getRoot(i * k, length); });
    Value y = multiply(transformColumns(n.reshapeAxes(x, 1, 2, {factor, rest})), twiddles);
    return n.mergeAxes(n.moveAxis(transformColumns(y), 2, 1), 1, 3);
  }

  /// Bluestein's method, for a length without small factors: a convolution of a length that has
  /// them.
  Value convolveWithChirp(Value x) {
    int64_t length = lengthOf(x), padded = static_cast<int64_t>(llvm::PowerOf2Ceil(2 * length));
    auto getChirp = [&](int64_t i) { return getRoot(i * i, 2 * length); };
    Value chirp = tabulate(1, length, [&](int64_t, int64_t i) { return getChirp(i); });
    Value filter = tabulate(1, padded, [&](int64_t, int64_t i) {
      int64_t lag = std::min(i, padded - i);
      return lag < length ? std::conj(getChirp(lag)) / double(padded) : 0;
    });
    Value y = n.pad(multiply(x, chirp), 1, 0, padded - length, n.fill({}, real, 0));
    y = multiply(transform(y, padded), transform(filter, padded));
    return multiply(Fourier(n, real, /*isInverse=*/sign < 0).transform(y, length), chirp);
  }

  Node &n;
  Type real;
  int sign;
};

int64_t checkLength(Node &n, const Dim &length) {
  if (!length.isConstant())
    n.fail("the length of a transform must be constant, not {}; fix that with --dim", length);
  if (length.constantTerm() < 1 || length.constantTerm() > longestTransform)
    n.fail("the length of a transform must be from 1 to {}, not {}", longestTransform, length);
  return length.constantTerm();
}

/// Whether the input is complex. Refuses it if it is neither that nor real.
bool isComplex(Node &n, Value x) {
  if (shapeOf(x).back() != 1 && shapeOf(x).back() != 2)
    n.fail("the last axis must hold 1 or 2 parts of a number, not {}", shapeOf(x).back());
  return shapeOf(x).back() == 2;
}

/// Cuts or pads a signal.
Value fitLength(Node &n, Value x, int64_t length) {
  Dim missing = n.simplify(max(length - shapeOf(x)[1], 0));
  return n.slice(n.pad(x, 1, 0, missing, n.fill({}, elementTypeOf(x), 0)), 1, 0, length);
}

/// The whole spectrum of a real signal, from its first half.
Value mirror(Node &n, Value half, int64_t length) {
  int64_t bins = length / 2 + 1;
  half = fitLength(n, half, bins);
  Value rest = n.slice(half, 1, length - bins, length - bins, -1);
  Value conjugates = n.map({rest, n.iota(Dim(2), 0)},
                           [](Expr a, Expr part) { return select(equal(part, 0), a, -a); });
  return n.concat({half, conjugates}, 1);
}

Dim scalarDim(Node &n, size_t index) {
  n.scalarInput(index, Indices);
  return n.dimsInput(index).front();
}

/// Transforms the last axis but one of a tensor of any rank.
Value transformSignals(Node &n, Value x, int64_t length, bool isInverse, bool isOneSided) {
  if (isComplex(n, x) != isInverse && isOneSided)
    n.fail("a one-sided transform takes a real signal, and its inverse a complex one");
  Value y = n.store(n.mergeAxes(x, 0, rankOf(x) - 2), wideTypeOf(x));
  y = isInverse && isOneSided ? mirror(n, y, length) : fitLength(n, y, length);
  y = Fourier(n, wideTypeOf(x), isInverse)
          .transform(y, isOneSided && !isInverse ? length / 2 + 1 : length);
  if (isInverse)
    y = n.map({n.slice(y, 2, 0, isOneSided ? 1 : 2)}, [&](Expr a) { return a / double(length); });
  return n.reshapeAxes(y, 0, 1, shapeOf(x).drop_back(2));
}

void importDft(Node &n) {
  Value x = n.input(0, Floats, 2);
  int64_t last = rankOf(x) - 2;
  int64_t axis = n.hasInput(2) ? n.checkAxis(n.integerInput(2), rankOf(x))
                               : n.axisOf(x, n.opset < 20 ? 1 : last);
  if (axis > last)
    n.fail("the last axis holds the parts of a number, and cannot be transformed");
  bool isInverse = n.flag("inverse"), isOneSided = n.flag("onesided");
  Dim length = isInverse && isOneSided ? 2 * shapeOf(x)[axis] - 2 : shapeOf(x)[axis];
  Value y = transformSignals(n, n.moveAxis(x, axis, last),
                             checkLength(n, n.hasInput(1) ? scalarDim(n, 1) : length), isInverse,
                             isOneSided);
  n.emit(n.store(n.moveAxis(y, last, axis), elementTypeOf(x)));
}

void importStft(Node &n) {
  // Some exporters leave out the axis of parts.
  Value x = n.padRank(n.input(0, Floats, 2, 3), 3);
  Value window = n.hasInput(2) ? n.input(2, Floats, 1, 1) : Value();
  Dim samples = shapeOf(x)[1], step = scalarDim(n, 1);
  int64_t length = checkLength(n, n.hasInput(3) ? scalarDim(n, 3)
                                  : window      ? shapeOf(window)[0]
                                                : samples);
  n.requireAtMost(1, step, "the frames must advance");
  n.requireAtMost(length, samples, "a frame must fit the signal");
  Dims shape{n.simplify(floorDiv(samples - length, step) + 1), length};
  Value positions = n.map({n.iota(shape, 0), n.extent(step), n.iota(shape, 1)},
                          [](Expr frame, Expr hop, Expr i) { return frame * hop + i; });
  Type wide = length <= longestExactFrame ? n.f64() : wideTypeOf(x);
  Value frames = n.cast(n.take(x, 1, positions), wide);
  if (window) {
    window = n.conform(n.inputLike(2, x), Dim(length), "the window must be as long as a frame");
    frames = n.map({frames, n.cast(n.unsqueeze(window, 1), wide)}, std::multiplies());
  }
  Value y = transformSignals(n, frames, length, /*isInverse=*/false, n.flag("onesided", true));
  n.emit(n.store(n.cast(y, wideTypeOf(x)), elementTypeOf(x)));
}

/// Each band is a triangle from the peak of the band before it to that of the next.
void importMelWeightMatrix(Node &n) {
  constexpr int64_t mostWeights = 1 << 24;
  auto getHertz = [&](size_t index) {
    n.scalarInput(index, Floats);
    std::optional<double> hertz = n.knownInput(index).front().real;
    if (!hertz)
      n.fail("input {} must be constant", index);
    return *hertz;
  };
  int64_t bands = n.integerInput(0), length = checkLength(n, n.integerInput(1));
  int64_t bins = length / 2 + 1;
  auto rate = static_cast<double>(n.integerInput(2));
  double lowest = getHertz(3), highest = getHertz(4);
  if (bands < 0 || bands > mostWeights / bins)
    n.fail("there must be from 0 to {} bands, not {}", mostWeights / bins, bands);
  if (!(rate > 0 && lowest >= 0 && lowest <= highest && highest <= rate / 2))
    n.fail("the edges {} and {} must rise from 0 to half the sample rate at most", lowest, highest);

  // The peaks are evenly spaced in `log(700 + hertz)`, and stop one step short of the upper edge.
  auto getPeak = [&](int64_t number) {
    double growth = std::pow((700 + highest) / (700 + lowest), double(number) / double(bands + 2));
    return std::floor(double(length + 1) * ((700 + lowest) * growth - 700) / rate);
  };
  auto weights = graph::Array::zeros(n.f64(), {bins, bands});
  for (int64_t band = 0; band < bands; ++band) {
    double peak = getPeak(band + 1);
    const double feet[] = {getPeak(band), getPeak(band + 2)};
    for (int64_t bin = 0; bin < bins; ++bin) {
      double away = double(bin) - peak;
      weights.elements[bin * bands + band].real =
          away == 0 ? 1 : std::max(1 - std::abs(away / (feet[away > 0] - peak)), 0.0);
    }
  }
  n.emit(n.cast(n.constant(weights), n.getElementType(n.integer("output_datatype", 1))));
}

} // namespace

OperatorTable getSignalOperators() {
  static const Operator table[] = {
      {"DFT", 3, importDft, "axis inverse onesided", "The length is a constant up to 2^22."},
      {"MelWeightMatrix", 5, importMelWeightMatrix, "output_datatype", "The inputs are constants."},
      {"STFT", 4, importStft, "onesided", "A frame's length is a constant up to 2^22."},
  };
  return table;
}

} // namespace warpsmith::import
