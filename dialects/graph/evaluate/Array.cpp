#include "dialects/graph/evaluate/Array.h"

#include "dialects/graph/Constants.h"
#include "support/MappedPages.h"
#include "support/NarrowFloat.h"

#include <bit>
#include <cstring>
#include <numeric>

using namespace mlir;

namespace warpsmith::graph {
namespace {

/// Converts between a Scalar and the bits that store it.
class Codec {
public:
  explicit Codec(Type type) : width(type.getIntOrFloatBitWidth()) {
    if (auto floatType = dyn_cast<FloatType>(type))
      semantics = &floatType.getFloatSemantics();
    narrow = type.isF16()                  ? &float16
             : type.isBF16()               ? &bfloat16
             : isa<Float8E4M3FNType>(type) ? &float8E4M3
             : isa<Float8E5M2Type>(type)   ? &float8E5M2
             : isa<Float4E2M1FNType>(type) ? &float4E2M1
                                           : nullptr;
    kind = narrow                                   ? Kind::Narrow
           : type.isF32()                           ? Kind::F32
           : width == 64                            ? Kind::Whole
           : semantics                              ? Kind::OtherFloat
           : type.isUnsignedInteger() || width == 1 ? Kind::Unsigned
                                                    : Kind::Signed;
  }

  Scalar decode(uint64_t bits) const {
    switch (kind) {
    case Kind::Narrow:
      return ofReal(narrow->decode(bits));
    case Kind::F32:
      return ofReal(std::bit_cast<float>(static_cast<uint32_t>(bits)));
    case Kind::OtherFloat:
      return ofReal(APFloat(*semantics, APInt(width, bits)).convertToDouble());
    case Kind::Signed:
      return ofInteger(llvm::SignExtend64(bits, width));
    case Kind::Unsigned:
      return ofInteger(width == 1 ? bits != 0 : static_cast<int64_t>(bits));
    case Kind::Whole:
      return std::bit_cast<Scalar>(bits);
    }
    llvm_unreachable("all kinds are handled");
  }

  uint64_t encode(Scalar value) const {
    switch (kind) {
    case Kind::Narrow:
      return narrow->encode(value.real);
    case Kind::F32:
      return std::bit_cast<uint32_t>(static_cast<float>(value.real));
    case Kind::OtherFloat:
      return convert(value.real, *semantics).bitcastToAPInt().getZExtValue();
    default:
      return std::bit_cast<uint64_t>(value) & llvm::maskTrailingOnes<uint64_t>(width);
    }
  }

  static APFloat convert(double value, const llvm::fltSemantics &to) {
    APFloat result(value);
    bool inexact = false;
    result.convert(to, APFloat::rmNearestTiesToEven, &inexact);
    return result;
  }

private:
  enum class Kind : uint8_t { Narrow, F32, OtherFloat, Signed, Unsigned, Whole };
  Kind kind;
  unsigned width;
  const NarrowFloat *narrow;
  const llvm::fltSemantics *semantics = nullptr;
};

template <typename Word>
void decodeWords(const Codec &codec, const char *bytes, MutableArrayRef<Scalar> elements) {
  for (Scalar &element : elements) {
    Word word;
    std::memcpy(&word, bytes, sizeof word);
    element = codec.decode(word);
    bytes += sizeof word;
  }
}

template <typename Word>
void encodeWords(const Codec &codec, ArrayRef<Scalar> elements, char *bytes) {
  for (Scalar element : elements) {
    auto word = static_cast<Word>(codec.encode(element));
    std::memcpy(bytes, &word, sizeof word);
    bytes += sizeof word;
  }
}

} // namespace

Scalar toScalar(Attribute attribute) {
  if (auto real = dyn_cast<FloatAttr>(attribute))
    return ofReal(real.getValueAsDouble());
  auto integer = cast<IntegerAttr>(attribute);
  return roundTo(integer.getType(), ofInteger(integer.getValue().getSExtValue()));
}

TypedAttr toAttribute(Scalar value, Type type) {
  if (auto floatType = dyn_cast<FloatType>(type))
    return FloatAttr::get(type, Codec::convert(value.real, floatType.getFloatSemantics()));
  return IntegerAttr::get(type, APInt(type.getIntOrFloatBitWidth(), toBits(type, value)));
}

Scalar fromBits(Type type, uint64_t bits) { return Codec(type).decode(bits); }
uint64_t toBits(Type type, Scalar value) { return Codec(type).encode(value); }

Scalar loadScalar(Type type, ArrayRef<char> bytes, int64_t index) {
  return fromBits(type, loadBits(bytes, index, getStorageBits(type)));
}

Scalar roundTo(Type type, Scalar value) {
  Codec codec(type);
  return codec.decode(codec.encode(value));
}

Array Array::zeros(Type elementType, ArrayRef<int64_t> shape) {
  return {elementType, Extents(shape), std::vector<Scalar>(llvm::product_of(shape))};
}

Array Array::decode(Type elementType, ArrayRef<int64_t> shape, ArrayRef<char> bytes) {
  Array array = zeros(elementType, shape);
  assert(std::ssize(bytes) == getStorageBytes(elementType, array.size()));
  Codec codec(elementType);
  static constexpr std::array decoders{decodeWords<uint8_t>, decodeWords<uint16_t>,
                                       decodeWords<uint32_t>, decodeWords<uint64_t>};
  if (unsigned bits = getStorageBits(elementType); bits >= 8)
    decoders[llvm::Log2_32(bits / 8)](codec, bytes.data(), array.elements);
  else
    for (auto [i, element] : llvm::enumerate(array.elements))
      element = codec.decode(loadBits(bytes, static_cast<int64_t>(i), bits));
  return array;
}

Array Array::gather(Type elementType, ArrayRef<char> bytes, int64_t first,
                    ArrayRef<int64_t> offsets) {
  Array array = zeros(elementType, std::ssize(offsets));
  Codec codec(elementType);
  unsigned bits = getStorageBits(elementType);
  for (auto [element, offset] : llvm::zip(array.elements, offsets))
    element = codec.decode(loadBits(bytes, first + offset, bits));
  return array;
}

std::vector<char> Array::encode() const {
  std::vector<char> bytes(getStorageBytes(elementType, size()));
  Codec codec(elementType);
  static constexpr std::array encoders{encodeWords<uint8_t>, encodeWords<uint16_t>,
                                       encodeWords<uint32_t>, encodeWords<uint64_t>};
  if (unsigned bits = getStorageBits(elementType); bits >= 8)
    encoders[llvm::Log2_32(bits / 8)](codec, elements, bytes.data());
  else
    for (auto [i, element] : llvm::enumerate(elements))
      bytes[i * bits / 8] |= static_cast<char>(codec.encode(element) << (i * bits % 8));
  return bytes;
}

Array Array::of(ConstantOp op) {
  return decode(op.getType().getElementType(), *op.getType().getStaticShape(), getBytes(op));
}

ConstantOp Array::toConstant(OpBuilder &builder, Location loc) const {
  return createConstant(builder, loc, TensorType::get(toDims(shape), elementType), encode());
}

Extents Array::getStrides() const {
  Extents strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), int64_t{1},
                      std::multiplies());
  return strides;
}

Array Array::view(ArrayRef<int64_t> viewShape, ArrayRef<int64_t> strides, int64_t offset) const {
  if (viewShape.empty())
    return {elementType, {}, {elements[offset]}};
  Array result = zeros(elementType, viewShape);
  auto next = result.elements.begin();
  forEachCoordinate(viewShape.drop_back(), [&](ArrayRef<int64_t> row) {
    int64_t start = std::inner_product(row.begin(), row.end(), strides.begin(), offset);
    for (int64_t i = 0; i < viewShape.back(); ++i)
      *next++ = elements[start + i * strides.back()];
  });
  return result;
}

ConstantOp transformConstants(OpBuilder &builder, Location loc, TensorType type,
                              ArrayRef<ConstantOp> sources,
                              function_ref<Array(ArrayRef<Array>)> transform) {
  constexpr int64_t pieceSize = 4096;
  int64_t size = type.getNumElements().constantTerm();
  auto sourceBytes = llvm::map_to_vector(sources, getBytes);
  std::vector<char> bytes;
  bytes.reserve(getStorageBytes(type.getElementType(), size));
  for (int64_t start = 0; start < size; start += pieceSize) {
    int64_t count = std::min(pieceSize, size - start);
    SmallVector<Array, 2> pieces;
    for (auto [source, data] : llvm::zip(sources, sourceBytes)) {
      Type element = elementTypeOf(source->getResult(0));
      pieces.push_back(Array::decode(
          element, count,
          data.slice(getStorageBytes(element, start), getStorageBytes(element, count))));
    }
    Array piece = transform(pieces);
    piece.elementType = type.getElementType();
    llvm::append_range(bytes, piece.encode());
  }
  for (ArrayRef<char> converted : sourceBytes)
    releasePages(converted.data(), converted.size());
  return createConstant(builder, loc, type, std::move(bytes));
}

void forEachCoordinate(ArrayRef<int64_t> shape, function_ref<void(ArrayRef<int64_t>)> visit) {
  Extents coordinates(shape.size());
  for (int64_t left = llvm::product_of(shape); left > 0; --left) {
    visit(coordinates);
    for (size_t axis = shape.size(); axis-- > 0 && ++coordinates[axis] == shape[axis];)
      coordinates[axis] = 0;
  }
}

} // namespace warpsmith::graph
