#include "compiler/arbiter/Force.h"

#include "compiler/arbiter/KernelNames.h"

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

} // namespace warpsmith::arbiter
