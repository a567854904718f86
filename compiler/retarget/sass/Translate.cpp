#include "compiler/retarget/sass/Translate.h"

#include "compiler/retarget/sass/Writer.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace warpsmith::sass {

static Rule findRule(std::string_view opcode) {
  static const auto rules = [] {
    std::map<std::string_view, Rule> all;
    for (RuleTable table : {controlRules(), floatRules(), integerRules(), memoryRules()})
      all.insert(table.begin(), table.end());
    return all;
  }();
  auto found = rules.find(opcode);
  return found == rules.end() ? nullptr : found->second;
}

static std::string writeHead(const Signature &signature) {
  std::vector<std::string> parameters;
  for (const binary::Parameter &parameter : signature.parameters)
    parameters.push_back(
        fmt::format(".param .align 8 .b8 parameter{}[{}]", parameters.size(), parameter.size));
  return fmt::format(R"(.version 7.6
.target sm_80
.address_size 64
.extern .shared .align 16 .b8 shared_memory[];
.visible .entry {0}({1})
{{
.local .align 16 .b8 frame[{2}];
.reg .b32 %R<256>, %UR<64>, %RZ, %sink, %shared, %local, %t<{3}>;
.reg .pred %P<7>, %UP<7>, %PT, %unused, %guard, %q<{3}>;
.reg .b64 %w<{3}>;
.reg .b16 %low, %high;
mov.b32 %RZ, 0; mov.pred %PT, 1; mov.u32 %shared, shared_memory; mov.u32 %local, frame;
)",
                     signature.entry, fmt::join(parameters, ", "),
                     std::max<int64_t>(signature.frameBytes, 16), Writer::mostTemporaries);
}

Translation translate(std::string_view listing, const Signature &signature) {
  Translation translation{writeHead(signature)};
  size_t line = std::ranges::count(translation.ptx, '\n');
  for (const Instruction &instruction : readListing(listing, signature.entry)) {
    translation.ptx += Writer(instruction, signature).write(findRule(instruction.words.front()));
    translation.origins[++line] = instruction.describe();
  }
  translation.ptx += "}\n";
  return translation;
}

} // namespace warpsmith::sass
