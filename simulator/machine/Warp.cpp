#include "simulator/machine/Warp.h"

#include "simulator/Fault.h"
#include "simulator/machine/Cluster.h"

namespace warpsmith::sim {

/// A loop may be spinning on memory, so others get a turn after this many iterations.
static constexpr uint32_t iterationsPerTurn = 1024;

Warp::Warp(Block &block, unsigned index, Mask lanes, Arena &arena)
    : block(block), index(index), registersPerThread(block.launch.registersPerThread), live(lanes) {
  const Kernel &kernel = block.launch.kernel;
  code = kernel.code.data();
  registers = arena.take<uint32_t>(kernel.initialRegisters.size()).data();
  std::ranges::copy(kernel.initialRegisters, registers);
  local = arena.take<std::byte>(size_t{kernel.localBytes} * warpSize);
  std::ranges::fill(local, std::byte{poisonByte});
  accumulatorReadyAt.resize(kernel.accumulatorCount);
  paths.push_back({0, lanes});
}

void Warp::branch(Mask lanes, uint32_t target) {
  if (target < pc && ++loopIterations % iterationsPerTurn == 0) {
    block.cluster.noteIterations(iterationsPerTurn);
    paths.push_back({target, lanes, Wait{.kind = Wait::Kind::Late}});
  } else if (lanes != active) {
    paths.push_back({target, lanes});
  } else {
    // A backward branch may put this path behind others, with which it should now merge.
    if (target < pc && !paths.empty())
      stopAt = 0;
    pc = target;
    return;
  }
  active &= ~lanes;
  stopAt = 0;
}

void Warp::exit(Mask lanes) {
  active &= ~lanes;
  live &= ~lanes;
  stopAt = 0;
  for (Path &path : paths)
    if (path.canMerge())
      path.wait.reset();
  if (!live)
    block.warpExited();
}

void Warp::suspend(Mask lanes, Wait wait) {
  paths.push_back({pc, lanes, std::move(wait)});
  active &= ~lanes;
  stopAt = 0;
}

bool Warp::gather(Mask members) {
  Mask missing = members & live & ~active;
  if (!missing)
    return true;
  --pc;
  suspend(active, {.kind = Wait::Kind::Lanes,
                   .describe = [missing] { return fmt::format("lanes {:#010x}", missing); }});
  return false;
}

bool Warp::gatherAll(Mask executing) {
  if (!gather(allLanes))
    return false;
  if (executing != live)
    undefined("the whole warp must execute this, but the guard holds only in lanes {:#010x}",
              executing);
  return true;
}

void Warp::notUniform(const char *what) { undefined("{} differs between lanes", what); }

void Warp::Path::resume() {
  if (wait->onResume)
    wait->onResume();
  wait.reset();
}

bool Warp::wake() {
  bool canRun = false;
  for (Path &path : paths) {
    if (path.isOver(Wait::Kind::Event) || path.isOver(Wait::Kind::Poll))
      path.resume();
    canRun |= !path.wait;
  }
  return canRun && !hasYielded;
}

bool Warp::isHeldBack() const {
  return hasYielded ||
         std::ranges::any_of(paths, [](const Path &path) { return path.isOver(Wait::Kind::Late); });
}

void Warp::release() {
  hasYielded = false;
  for (Path &path : paths)
    if (path.isOver(Wait::Kind::Late))
      path.resume();
}

bool Warp::abandonPolls() {
  bool any = false;
  for (Path &path : paths)
    if (path.wait && path.wait->kind == Wait::Kind::Poll) {
      path.resume();
      any = true;
    }
  return any;
}

void Warp::listPolled(std::vector<const MBarrier *> &barriers) const {
  for (const Path &path : paths)
    if (path.wait && path.wait->barrier && !std::ranges::count(barriers, path.wait->barrier))
      barriers.push_back(path.wait->barrier);
}

bool Warp::selectPath() {
  pc = stopAt = UINT32_MAX;
  for (const Path &path : paths)
    if (!path.wait)
      pc = std::min(pc, path.pc);
  if (pc == UINT32_MAX)
    return false;

  active = 0;
  for (const Path &path : paths) {
    if (path.canMerge() && path.pc == pc)
      active |= path.lanes;
    else if (path.canMerge() && path.pc > pc)
      stopAt = std::min(stopAt, path.pc);
  }
  std::erase_if(paths, [&](const Path &path) { return path.lanes & active; });
  return true;
}

void Warp::runPath() {
  while (pc < stopAt) {
    const Instruction &instruction = code[pc++];
    if (Mask lanes = active & (registers[instruction.guard] ^ instruction.guardFlip))
      instruction.run(*this, instruction, lanes);
  }
  if (active)
    paths.push_back({pc, active});
}

void Warp::run() {
  try {
    while (!hasYielded && selectPath())
      runPath();
  } catch (const Fault &cause) {
    fault(cause.code, "{}, {}, warp {}{}: {}", code[pc - 1].statement->describe(), block.describe(),
          index, currentLane < 0 ? "" : fmt::format(", lane {}", currentLane), cause.what());
  }
}

std::vector<std::string> Warp::describeWaits() const {
  std::vector<std::string> lines;
  for (const Path &path : paths) {
    uint32_t at = path.canMerge() ? path.pc : path.pc - 1;
    lines.push_back(
        fmt::format("{}waits for {} at {}",
                    path.lanes == live ? "" : fmt::format("in lanes {:#010x} ", path.lanes),
                    path.wait->describe(), code[at].statement->describe()));
  }
  return lines;
}

} // namespace warpsmith::sim
