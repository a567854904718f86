#include "passes/graph/weights/quantize/Formats.h"

#include "support/Error.h"

namespace warpsmith::graph {

const std::vector<QuantizedFormat> &allQuantizedFormats() {
  using enum ElementType;
  static const std::vector<QuantizedFormat> formats = [] {
    std::vector<QuantizedFormat> all{{"int8", I8, 128, std::nullopt, 127},
                                     {"int4", I4, 32, std::nullopt, 8}};
    for (const QuantizedFormat &format : std::vector(all))
      for (int block : {32, 64, 128}) {
        all.emplace_back(format).block = block;
        all.back().name += fmt::format("-g{}", block);
      }
    all.push_back({"int8-channel", I8, 0, std::nullopt, 127});
    // MX scales round up. Up to 7, FP4's largest value of 6 is still the nearest.
    for (const QuantizedFormat &format : {QuantizedFormat{"fp8", F8E4M3, 0, F32, 448},
                                          {"fp8-e5m2", F8E5M2, 0, F32, 57344},
                                          {"mxfp8", F8E4M3, 32, F8E8M0, 448},
                                          {"mxfp4", F4E2M1, 32, F8E8M0, 7},
                                          {"nvfp4", F4E2M1, 16, F8E4M3, 6}}) {
      all.emplace_back(format).quantizesActivations = true;
      all.emplace_back(format).name += "-weights";
    }
    return all;
  }();
  return formats;
}

const QuantizedFormat &parseQuantizedFormat(std::string_view name) {
  for (const QuantizedFormat &format : allQuantizedFormats())
    if (format.name == name)
      return format;
  refuse("'{}' is not a format to quantise to", name);
}

} // namespace warpsmith::graph
