#include "simulator/instructions/CodeTables.h"

#include "simulator/instructions/Values.h"

#include <cmath>

namespace warpsmith::sim {

template <typename Decode>
static CodeTable tabulate(Decode decode) {
  CodeTable table;
  for (uint32_t code = 0; code < table.size(); ++code)
    table[code] = decode(code);
  return table;
}

const CodeTable &tableOfCodes(Type type, int bits) {
  auto tableOf = [](Type each, int padding) {
    return tabulate([=](uint32_t code) { return narrowFormat(each)->decode(code >> padding); });
  };
  // Where each code has a byte, FP4 lies in the middle of it.
  static const CodeTable e4m3 = tableOf(Type::E4M3, 0), e5m2 = tableOf(Type::E5M2, 0),
                         e2m1 = tableOf(Type::E2M1, 0), paddedE2m1 = tableOf(Type::E2M1, 2);
  if (type == Type::E2M1)
    return bits == 8 ? paddedE2m1 : e2m1;
  return type == Type::E4M3 ? e4m3 : e5m2;
}

const CodeTable &tableOfScales(bool areExponents) {
  static const CodeTable exponents =
      tabulate([](uint32_t code) { return code == 0xFF ? NAN : std::ldexp(1.0, int(code) - 127); });
  static const CodeTable floats =
      tabulate([](uint32_t code) { return float8E4M3.decode(code & 0x7F); });
  return areExponents ? exponents : floats;
}

} // namespace warpsmith::sim
