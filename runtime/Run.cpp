#include "runtime/Run.h"

#include "runtime/Faults.h"

#include <algorithm>
#include <utility>

namespace warpsmith::runtime {

void Run::start() {
  if (context.plan.readsBack() && context.device.isCapturing(stream))
    refuse("this model reads values back from the device, so it cannot be captured in a graph");
  run(context.plan.operations, /*isWholePlan=*/true);
}

/// Launches up to each control operation form one list, so a plan that has none is checked whole
/// before anything is queued.
void Run::run(std::span<const Operation> operations, bool isWholePlan) {
  bool isFirst = isWholePlan;
  while (true) {
    auto next = std::ranges::find_if(operations, [](auto &each) { return bool(each.control); });
    bool ends = next == operations.end();
    CommandList commands(context, followsKernel && !isWholePlan);
    if (std::exchange(isFirst, false))
      commands.addInputCopies();
    commands.add({operations.begin(), next});
    if (ends && isWholePlan)
      commands.addOutputCopies();
    if (context.log)
      context.log(commands.describe());
    // Most of a loop's launches have other arguments in each round, so a graph would save nothing.
    commands.submit(stream, isWholePlan ? replays : nullptr);
    followsKernel = commands.endsInKernel();
    if (ends)
      return;

    operations = {next + 1, operations.end()};
    if (const auto *loop = std::get_if<Loop>(&*next->control)) {
      run(*loop, operations.first(loop->length));
      operations = operations.subspan(loop->length);
    } else {
      run(std::get<Read>(*next->control));
    }
  }
}

template <typename T>
T Run::fetch(const Pointer &pointer) {
  T value;
  CUdeviceptr address = context.memory.locate(pointer, sizeof value);
  wait();
  followsKernel = false;
  context.device.download(std::as_writable_bytes(std::span(&value, 1)), address);
  return value;
}

void Run::check(std::span<const Constraint> constraints) const {
  try {
    for (const Constraint &constraint : constraints)
      context.bindings.checkConstraint(constraint);
  } catch (const Error &error) {
    throw FaultError(error.what());
  }
}

void Run::copy(std::span<const Copy> copies) {
  CommandList commands(context, followsKernel);
  for (const Copy &each : copies)
    commands.add(each);
  commands.submit(stream);
  followsKernel = commands.endsInKernel();
}

void Run::run(const Read &read) {
  context.bindings.set(read.symbol, fetch<int64_t>(read.source));
  check(read.constraints);
}

void Run::run(const Loop &loop, std::span<const Operation> body) {
  for (const Operation &inner : body)
    if (inner.control)
      context.bindings.set(symbolOf(*inner.control), 0);
  context.bindings.set(loop.symbol, 0);
  copy(loop.before);
  for (int64_t done = 0, count = context.bindings[loop.count];
       done < count && (!loop.condition || fetch<uint8_t>(*loop.condition));) {
    check(loop.bodyConstraints);
    run(body, /*isWholePlan=*/false);
    copy(loop.afterEach);
    context.bindings.set(loop.symbol, ++done);
  }
  check(loop.constraints);
  copy(loop.after);
}

} // namespace warpsmith::runtime
