#include "compiler/arbiter/Force.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace warpsmith::schedules;

namespace warpsmith::arbiter {

Force::Force(StringRef text) : text(text) {
  size_t equals = text.rfind('=');
  if (equals != StringRef::npos) {
    op = text.take_front(equals);
    text = text.drop_front(equals + 1);
  }
  for (StringRef word : llvm::split(text, '-'))
    words.push_back(word.lower());
}

bool Force::names(const Schedule &schedule) const {
  return words.front() == schedule.name || words.front() == nameOf(schedule.tier);
}

bool Force::appliesTo(graph::OpKind kind) const {
  if (!op.empty())
    return isCalled(kind, op);
  return llvm::any_of(allSchedules(), [&](const Schedule *schedule) {
    return names(*schedule) && schedule->handles(kind);
  });
}

bool Force::admits(const Candidate &candidate) const {
  SmallVector<StringRef> has(llvm::split(candidate.name, '-'));
  return llvm::all_of(llvm::drop_begin(words),
                      [&](StringRef word) { return llvm::is_contained(has, word); });
}

bool isCalled(graph::OpKind op, StringRef name) {
  return name == op.getKindName() || llvm::is_contained(sourceNodesOf(op), name);
}

std::vector<std::string> sourceNodesOf(Operation *op) {
  SetVector<StringRef> names;
  op->getLoc()->walk([&](Location location) {
    if (auto named = dyn_cast<NameLoc>(location))
      names.insert(named.getName());
    return WalkResult::advance();
  });
  return {names.begin(), names.end()};
}

} // namespace warpsmith::arbiter
