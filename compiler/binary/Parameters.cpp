#include "compiler/binary/Parameters.h"

#include "compiler/binary/Attributes.h"

#include <map>

namespace warpsmith::binary {

std::vector<Parameter> readParameters(const Cubin &cubin, std::string_view entry) {
  constexpr uint8_t parameterBank = 0x0a, parameterInfo = 0x17;
  constexpr int sizeShift = 18;
  uint32_t start = 0;
  std::map<uint16_t, Parameter> byOrdinal;
  auto read = [&](uint8_t attribute, uint16_t, Reader fields) {
    if (attribute == parameterBank)
      start = fields.at<uint16_t>(4);
    else if (attribute == parameterInfo)
      byOrdinal[fields.at<uint16_t>(4)] = {fields.at<uint16_t>(6),
                                           fields.at<uint32_t>(8) >> sizeShift};
  };
  forEachAttribute(cubin.section(fmt::format(".nv.info.{}", entry)), read);

  std::vector<Parameter> parameters;
  for (auto [ordinal, parameter] : byOrdinal) {
    if (ordinal != parameters.size() || parameter.size == 0)
      refuse("the cubin's table of parameters is damaged");
    parameters.push_back({start + parameter.offset, parameter.size});
  }
  return parameters;
}

} // namespace warpsmith::binary
