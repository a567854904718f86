#include "compiler/binary/Traffic.h"

#include "compiler/binary/Loops.h"
#include "support/Text.h"

#include "llvm/ADT/STLExtras.h"

#include <fmt/ranges.h>

#include <set>

namespace warpsmith::binary {

TrafficFinder::TrafficFinder(const Program &program)
    : program(program), sourceLines(program.cubin, ".debug_line"),
      ptxLines(program.cubin, ".nv_debug_line_sass") {
  for (auto [index, function] : llvm::enumerate(program.cubin.functions))
    if (function.isEntry)
      entries[function.name] = index;
}

std::string_view TrafficFinder::ptxAt(const Line &line) {
  auto [text, isNew] = ptxTexts.try_emplace(line.file.empty() ? ".nv_debug_ptx_txt" : line.file);
  std::vector<std::string_view> &lines = text->second;
  constexpr std::string_view lineEnd{"\0", 1};
  if (isNew)
    for (auto rest = program.cubin.section(text->first); !rest.empty(); rest = after(rest, lineEnd))
      lines.push_back(before(rest, lineEnd));
  return line.number <= lines.size() ? lines[line.number - 1] : "";
}

Traffic TrafficFinder::locate(const Function &function, const Access &access) {
  Traffic traffic{
      .kind = access.kind, .function = std::string(function.name), .firstOffset = access.offset};
  // The line table gives it the last line of its caller.
  if (function.isHelper())
    return traffic;
  uint64_t address = Cubin::addressOf(program.cubin.texts[function.text].section, access.offset);
  traffic.source = sourceLines.at(address);
  if (std::vector<Line> ptx = ptxLines.at(address); traffic.source.empty() && !ptx.empty()) {
    traffic.ptxLine = ptx.front().number;
    traffic.ptx = fmt::to_string(fmt::join(split(ptxAt(ptx.front()), whitespace), " "));
  }
  return traffic;
}

/// The callees that a loop in `caller` calls. A call through a pointer may go to any of them.
static std::set<uint32_t> calledByLoops(const Program &program, uint32_t caller,
                                        const Loops &loops) {
  const Cubin &cubin = program.cubin;
  const Function &function = cubin.functions[caller];
  std::set<uint32_t> called;
  for (const FunctionCode::Call &call : program.code[caller].calls)
    for (uint32_t callee : program.callees[caller])
      if (loops.contain(call.offset) && call.callee.value_or(callee) == callee)
        called.insert(callee);
  for (uint32_t offset : program.code[caller].farCalls) {
    if (!loops.contain(offset))
      continue;
    std::optional<uint64_t> named = cubin.referenceAt(cubin.texts[function.text], offset);
    for (uint32_t callee : function.callees)
      if (!named || *named >> 32 == cubin.texts[cubin.functions[callee].text].section)
        called.insert(callee);
  }
  return called;
}

/// Of `reached`, the functions that a loop or a recursion calls, directly or not.
static std::set<uint32_t> findRepeated(const Program &program,
                                       const std::map<uint32_t, Loops> &reached) {
  std::set<uint32_t> repeated;
  for (const auto &[caller, loops] : reached) {
    std::set<uint32_t> looped = calledByLoops(program, caller, loops);
    for (uint32_t callee : program.callees[caller]) {
      if (repeated.contains(callee) || (!looped.contains(callee) && program.deepestStack(callee)))
        continue;
      std::vector<uint32_t> below = program.reachableFrom(callee);
      if (looped.contains(callee) || llvm::is_contained(below, caller))
        repeated.insert(below.begin(), below.end());
    }
  }
  return repeated;
}

std::vector<Traffic> TrafficFinder::find(std::string_view symbol) {
  auto entry = entries.find(symbol);
  if (entry == entries.end())
    return {};
  std::map<uint32_t, Loops> reached;
  for (uint32_t index : program.reachableFrom(entry->second))
    reached.try_emplace(index, program.cubin, program.cubin.functions[index]);
  std::set<uint32_t> repeated = findRepeated(program, reached);

  std::vector<Traffic> all;
  for (const auto &[index, loops] : reached) {
    std::map<std::tuple<Access::Kind, bool, std::vector<Line>, uint32_t, int>, size_t> places;
    // Without lines, a place ends where the code enters or leaves a loop.
    int stretch = 0;
    bool wasInLoop = false;
    for (const Access &access : program.code[index].accesses) {
      Traffic site = locate(program.cubin.functions[index], access);
      site.isInLoop = repeated.contains(index) || loops.contain(access.offset);
      stretch += std::exchange(wasInLoop, site.isInLoop) != site.isInLoop;
      bool hasLine = site.ptxLine || !site.source.empty();
      auto [place, isNew] = places.try_emplace(
          {site.kind, site.isInLoop, site.source, site.ptxLine, hasLine ? 0 : stretch}, all.size());
      if (isNew)
        all.push_back(std::move(site));
      all[place->second].moved.add(access);
      all[place->second].lastOffset = access.offset;
    }
  }
  std::ranges::sort(all, {}, [](const Traffic &traffic) {
    return std::tuple(!traffic.isInLoop, -traffic.moved.total(), std::string_view(traffic.function),
                      traffic.firstOffset);
  });
  return all;
}

} // namespace warpsmith::binary
