#include "compiler/binary/Program.h"

#include "compiler/binary/SavedRegisters.h"

#include "llvm/ADT/SetVector.h"

#include <algorithm>

namespace warpsmith::binary {

Program::Program(std::string_view bytes) : cubin(bytes) {
  code.reserve(cubin.functions.size());
  for (const Function &function : cubin.functions)
    code.emplace_back(cubin, function);
  markSaves();
  findCallees();
  findDepths();
}

void Program::markSaves() {
  // The table is slow to read, and few cubins have a callee that could need it.
  std::optional<SavedRegisters> saved;
  for (auto [function, scanned] : llvm::zip_equal(cubin.functions, code)) {
    if (function.isEntry ||
        !std::ranges::count(scanned.accesses, Access::Kind::Array, &Access::kind))
      continue;
    if (!saved)
      saved.emplace(cubin);
    saved->mark(function, scanned.accesses);
  }
}

void Program::findCallees() {
  std::vector<bool> isCalledByName(code.size());
  for (const FunctionCode &caller : code)
    for (const FunctionCode::Call &call : caller.calls)
      if (call.callee)
        isCalledByName[*call.callee] = true;
  for (auto [function, scanned] : llvm::zip_equal(cubin.functions, code)) {
    std::vector<uint32_t> &called = callees.emplace_back(function.callees);
    bool usesPointer = false;
    for (const FunctionCode::Call &call : scanned.calls) {
      usesPointer |= !call.callee;
      if (call.callee)
        called.push_back(*call.callee);
    }
    // A function that was built into the section and that nothing names is there for a pointer.
    const Text &text = cubin.texts[function.text];
    for (uint32_t other = text.firstFunction + 1; usesPointer && other < text.endFunction; ++other)
      if (!isCalledByName[other])
        called.push_back(other);
    std::ranges::sort(called);
    called.erase(std::unique(called.begin(), called.end()), called.end());
  }
}

/// Works upwards from the leaves. What is never reached so leads into a cycle.
void Program::findDepths() {
  std::vector<std::vector<uint32_t>> callers(code.size());
  std::vector<size_t> pending;
  std::vector<uint32_t> ready;
  for (auto [caller, called] : llvm::enumerate(callees)) {
    for (uint32_t callee : called)
      callers[callee].push_back(caller);
    if (pending.emplace_back(called.size()) == 0)
      ready.push_back(caller);
  }
  depths.resize(code.size());
  for (size_t i = 0; i < ready.size(); ++i) {
    uint32_t function = ready[i];
    int64_t deepest = 0;
    for (uint32_t callee : callees[function])
      deepest = std::max(deepest, *depths[callee]);
    depths[function] = cubin.functions[function].frame + deepest;
    for (uint32_t caller : callers[function])
      if (--pending[caller] == 0)
        ready.push_back(caller);
  }
}

std::vector<uint32_t> Program::reachableFrom(uint32_t entry) const {
  llvm::SmallSetVector<uint32_t, 8> reached;
  reached.insert(entry);
  for (size_t i = 0; i < reached.size(); ++i)
    reached.insert_range(callees[reached[i]]);
  return {reached.begin(), reached.end()};
}

} // namespace warpsmith::binary
