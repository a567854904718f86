#include "simulator/instructions/Tcgen05Descriptors.h"

#include "simulator/Fault.h"

namespace warpsmith::sim {

static uint32_t bitsAt(uint64_t descriptor, int first, int count) {
  return descriptor >> first & ((1u << count) - 1);
}

[[noreturn]] static void badDescriptor(std::string_view of, uint64_t descriptor,
                                       std::string_view why) {
  fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, "the descriptor of {}, {:#x}, {}", of, descriptor, why);
}

void unsupportedProduct(std::string_view what) {
  fault(CUDA_ERROR_NOT_SUPPORTED, "the simulator does not know tcgen05 products with {}", what);
}

/// Empty if the kind has no such code.
static std::optional<Type> factorType(ProductKind kind, uint32_t code) {
  using enum ProductKind;
  auto when = [](bool holds, Type type) { return holds ? std::optional(type) : std::nullopt; };
  if (kind == F16)
    return when(code < 2, code ? Type::BF16 : Type::F16);
  if (kind == Tf32)
    return when(code == 2, Type::TF32);
  if (kind == MxF4 || kind == NvF4)
    return when(code == 1, Type::E2M1);
  if (code >= 3 && code <= 5)
    unsupportedProduct("factors of under 8 bits that each fill a byte");
  return when(code < 2, code ? Type::E5M2 : Type::E4M3);
}

ProductForm::ProductForm(uint32_t descriptor, ProductKind kind, unsigned groupSize, uint32_t blocks)
    : m(bitsAt(descriptor, 24, 5) * 16 / groupSize), n(bitsAt(descriptor, 17, 6) * 8),
      aIsMnMajor(bitsAt(descriptor, 15, 1)), bIsMnMajor(bitsAt(descriptor, 16, 1)),
      sign(bitsAt(descriptor, 13, 1) == bitsAt(descriptor, 14, 1) ? 1 : -1) {
  auto check = [&](bool holds, std::string_view why) {
    if (!holds)
      badDescriptor("the instruction", descriptor, why);
  };
  // Saturation is for integers, and the top bits are for other forms and for a K of 96.
  uint32_t unused = blocks ? 0xF | 1 << 6 | 7 << 24 | 1u << 31 : 0xC | 1 << 6 | 1 << 23 | 7u << 29;
  check(!(descriptor & unused), "sets a bit that a dense product of floats leaves clear");
  check(m == 64 || m == 128, "has an M that is neither 64 nor 128 for each block");
  check(n >= 8 && n <= 256, "has an N outside 8 to 256");
  check(n % (coreRows * groupSize) == 0, "has an N that a pair cannot halve");
  if (groupSize == 2 && m == 64)
    unsupportedProduct("128 rows in a pair");

  std::optional<Type> a = factorType(kind, bitsAt(descriptor, 7, 3));
  std::optional<Type> b = factorType(kind, bitsAt(descriptor, 10, 3));
  check(a && b && (a == b || kind != ProductKind::F16), "has factors of types that its kind lacks");
  aType = *a;
  bType = *b;
  if (kind != ProductKind::F16 && (aIsMnMajor || bIsMnMajor))
    unsupportedProduct("transposed factors of other than 16 bits");

  if (!blocks) {
    uint32_t sums = bitsAt(descriptor, 4, 2);
    check(sums == 1 || (sums == 0 && kind != ProductKind::Tf32),
          "has sums of a type that its kind lacks");
    if (sums == 0)
      unsupportedProduct("sums in f16");
    return;
  }
  aFirstScale = bitsAt(descriptor, 29, 2);
  bFirstScale = bitsAt(descriptor, 4, 2);
  scalesAreExponents = bitsAt(descriptor, 23, 1);
  check(aFirstScale % blocks == 0 && bFirstScale % blocks == 0,
        "selects scales that are not aligned in their word");
  check(scalesAreExponents || blocks == 4, "has scales of a type that its kind lacks");
}

SharedMatrix matrixOf(std::string_view name, uint64_t descriptor, bool isMnMajor) {
  if (bitsAt(descriptor, 46, 3) != 1)
    badDescriptor(name, descriptor, "lacks the constant 1 in bits 46 to 48");
  if (bitsAt(descriptor, 14, 2) || bitsAt(descriptor, 30, 2) || bitsAt(descriptor, 53, 8))
    badDescriptor(name, descriptor, "sets a reserved bit");
  uint32_t mode = bitsAt(descriptor, 61, 3);
  // The base offset is the phase of a swizzle, so without one it means nothing.
  if (mode == 1 || (mode && bitsAt(descriptor, 49, 3)) || bitsAt(descriptor, 52, 1))
    unsupportedProduct("a base offset, an absolute leading address or a swizzle of 32-byte atoms");
  if (mode % 2)
    badDescriptor(name, descriptor, "names no swizzle");
  uint32_t span = std::array{16, 128, 64, 32}[mode / 2];
  if (bitsAt(descriptor, 3, 11) % (span / coreRowBytes))
    badDescriptor(name, descriptor, "starts inside the swizzle's pattern, but has no base offset");
  return {descriptor, span, isMnMajor};
}

} // namespace warpsmith::sim
