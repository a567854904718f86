// A backward branch does not prove a loop, as ptxas moves cold code to the end and jumps back from
// there. So this finds the strongly connected components of the flow of control.

#include "compiler/binary/Loops.h"

#include "compiler/binary/Instruction.h"

#include "llvm/ADT/SCCIterator.h"
#include "llvm/ADT/SmallVector.h"

namespace {
struct Node {
  llvm::SmallVector<Node *, 2> successors;
};
} // namespace

template <>
struct llvm::GraphTraits<Node *> {
  using NodeRef = Node *;
  using ChildIteratorType = Node **;
  static Node *getEntryNode(Node *node) { return node; }
  static Node **child_begin(Node *node) { return node->successors.begin(); }
  static Node **child_end(Node *node) { return node->successors.end(); }
};

namespace warpsmith::binary {

Loops::Loops(const Cubin &cubin, const Function &function)
    : begin(function.begin), isOnCycle((function.end - begin) / Instruction::size) {
  const Text &text = cubin.texts[function.text];
  std::vector<Node> nodes(isOnCycle.size());
  auto nodeAt = [&](int64_t offset) -> Node * {
    size_t index = (offset - begin) / Instruction::size;
    return offset >= begin && index < nodes.size() ? &nodes[index] : nullptr;
  };
  auto link = [&](int64_t from, int64_t to) {
    if (nodeAt(from) && nodeAt(to))
      nodeAt(from)->successors.push_back(nodeAt(to));
  };
  for (int64_t offset = begin; nodeAt(offset); offset += Instruction::size) {
    Instruction instruction(text.code, offset);
    Opcode opcode = instruction.opcode();
    int64_t target = instruction.target(cubin.architecture);
    bool isLongBranch = opcode == Opcode::CallRelative && instruction.hasImmediate() &&
                        target != begin && nodeAt(target);
    bool isBranch = opcode == Opcode::Bra || isLongBranch;
    if (isBranch)
      link(offset, target);
    bool leaves =
        isBranch || opcode == Opcode::Brx || opcode == Opcode::Exit || opcode == Opcode::Ret;
    if (!leaves || !instruction.isAlwaysTaken())
      link(offset, offset + Instruction::size);
  }
  for (const Text::Jump &jump : text.jumps)
    link(jump.from, jump.to);

  if (nodes.empty())
    return;
  for (auto component = llvm::scc_begin(nodes.data()); !component.isAtEnd(); ++component)
    if (component.hasCycle())
      for (const Node *node : *component)
        isOnCycle[node - nodes.data()] = true;
}

bool Loops::contain(uint32_t offset) const {
  return isOnCycle[(offset - begin) / Instruction::size];
}

} // namespace warpsmith::binary
