// Branches, calls, and the instructions that govern a kernel's life.

#include "simulator/decode/Lanewise.h"
#include "simulator/instructions/Collective.h"
#include "simulator/instructions/Families.h"
#include "simulator/machine/Cluster.h"

namespace warpsmith::sim {

using Kind = ptx::Operand::Kind;

static void emitBranch(Decoder &d, unsigned statement) {
  d.emit([](Warp &warp, const Instruction &step, Mask lanes) { warp.branch(lanes, step.result); });
  d.builder.setBranchTarget(statement);
}

static unsigned statementAt(Decoder &d, const ptx::Operand &label) {
  if (label.kind != Kind::Label)
    d.malformed("the label is not defined");
  return label.index;
}

void decodeBranch(Decoder &d) {
  d.take("uni");
  emitBranch(d, statementAt(d, d.operand(0)));
}

/// One conditional branch for each entry of the table.
void decodeIndexedBranch(Decoder &d) {
  d.ignore({"idx", "uni"});
  std::span statements = d.builder.currentFunction().statements;
  unsigned table = statementAt(d, d.operand(1));
  if (d.statement.guard || table >= statements.size() ||
      statements[table].opcode != ".branchtargets")
    d.unknown();
  Slot index = d.source(0, Type::U32);
  uint32_t entry = 0;
  for (const ptx::Operand &label : statements[table].operands) {
    Slot isChosen = d.compute(lanewise<[](uint32_t a, uint32_t b) { return a == b; }>,
                              {index, d.word(entry++)});
    emitBranch(d, statementAt(d, label));
    d.builder.kernel.code.back().guard = isChosen;
  }
  d.emitPerLane([](Warp &, int) { undefined("the index is beyond the branch targets"); });
}

void decodeCall(Decoder &d) {
  d.take("uni");
  size_t at = d.operand(0).kind == Kind::List;
  const ptx::Function *callee = d.builder.module.findFunction(d.operand(at).name);
  if (!callee)
    d.malformed("the simulator can call only functions that this module defines");
  if (d.statement.guard) {
    emitBranch(d, d.builder.nextStatement());
    d.builder.kernel.code.back().guardFlip ^= allLanes;
  }
  std::span<const ptx::Operand> none;
  d.builder.inlineCall(*callee, at ? d.elements(0) : none,
                       at + 1 < d.operandCount() ? d.elements(at + 1) : none);
}

void decodeReturn(Decoder &d) {
  d.take("uni");
  if (d.name == "ret" && d.builder.isInsideCall())
    emitBranch(d, d.builder.currentFunction().statements.size());
  else
    d.emitAction([](Warp &warp, Mask lanes) { warp.exit(lanes); });
}

void decodeTrap(Decoder &d) {
  d.emitPerLane([](Warp &, int) { fault(CUDA_ERROR_LAUNCH_FAILED, "the kernel trapped"); });
}

void decodeProfilerEvent(Decoder &d) {
  d.take("mask");
  d.emitAction([](Warp &, Mask) {});
}

void decodeSleep(Decoder &d) {
  d.takeType();
  d.emitAction([](Warp &warp, Mask) { warp.yield(); });
}

void decodeGridDependency(Decoder &d) {
  d.require(Feature::GridDependency);
  if (d.expectOneOf({"launch_dependents", "wait"}))
    d.emitAction([](Warp &warp, Mask) { warp.block.cluster.hasAwaitedEarlierGrids = true; });
}

void decodeSetMaxRegisters(Decoder &d) {
  d.require(Feature::SetMaxNReg);
  d.take("u32");
  d.expectOneOf({"inc", "dec"});
  int64_t count = d.literal(0);
  if (count < 24 || count > 256 || count % 8 != 0)
    d.malformed("the register count must be a multiple of 8 from 24 to 256");
  emitAligned(d, [count](Warp &warp, Mask lanes) {
    int more = count - warp.registersPerThread;
    int &spare = warp.block.spareRegisters;
    warp.suspend(
        lanes,
        {.kind = Wait::Kind::Event,
         .isOver = [&spare, more] { return more <= spare; },
         .describe =
             [&warp, &spare, more] {
               return fmt::format(
                   "{} more registers a thread (the block began with {} each, and has {} to spare)",
                   more, warp.block.launch.registersPerThread, spare);
             },
         .onResume =
             [&warp, &spare, more] {
               spare -= more;
               warp.registersPerThread += more;
               warp.block.cluster.noteProgress();
             }});
  });
}

} // namespace warpsmith::sim
