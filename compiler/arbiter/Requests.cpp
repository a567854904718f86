#include "compiler/arbiter/Requests.h"

#include "dialects/graph/Control.h"

using namespace mlir;
using namespace warpsmith::schedules;

namespace warpsmith::arbiter {

static bool names(const Force &force, const CustomKernel &custom) {
  return force.names(customSchedule) && force.admits({.name = custom.name});
}

const Force *forceFor(ArrayRef<Force> forces, ArrayRef<CustomKernel> customs, graph::OpKind op) {
  const Force *found = nullptr;
  for (const Force &force : forces) {
    auto isNamed = [&](const CustomKernel &each) { return names(force, each) && each.isFor(op); };
    bool applies = force.appliesTo(op) || (force.op.empty() && llvm::any_of(customs, isNamed));
    if (applies && (!found || found->op.empty() || !force.op.empty()))
      found = &force;
  }
  return found;
}

LogicalResult checkRequests(ArrayRef<Force> forces, ArrayRef<CustomKernel> customs,
                            func::FuncOp model) {
  auto error = [&] { return emitError(UnknownLoc::get(model.getContext())); };
  auto ops = graph::collectOps<graph::OpKind>(model);
  for (const Force &force : forces) {
    if (force.names(customSchedule)) {
      if (llvm::none_of(customs, [&](const CustomKernel &each) { return names(force, each); }))
        return error() << "--force " << force.text << " names no kernel that --candidate entered ("
                       << llvm::join(llvm::map_range(customs, std::mem_fn(&CustomKernel::name)),
                                     ", ")
                       << ")";
    } else if (llvm::none_of(allSchedules(), [&](auto *each) { return force.names(*each); })) {
      auto names = llvm::map_range(allSchedules(), [](const Schedule *each) { return each->name; });
      return error() << "--force " << force.text << " must start with a schedule ("
                     << llvm::join(names, ", ")
                     << ") or a tier (generic, portable, native, custom)";
    }
    if (!force.op.empty() && llvm::none_of(ops, [&](auto op) { return force.appliesTo(op); }))
      return error() << "--force " << force.text
                     << ": no kernel of this model has the op-kind or the node '" << force.op
                     << "'";
  }
  for (const CustomKernel &custom : customs)
    if (llvm::none_of(ops, [&](graph::OpKind op) { return custom.isFor(op); }))
      return error() << "--candidate " << custom.file
                     << ": no kernel of this model has the op-kind or the node '" << custom.replaces
                     << "'";
  return success();
}

} // namespace warpsmith::arbiter
