// The instruction set: one decoding function for each family of opcodes.

#pragma once

#include "simulator/decode/Decoder.h"

namespace warpsmith::sim {

/// By an opcode's first word. Null if the simulator does not know it.
Family findFamily(std::string_view name);

// Integer.cpp, Bits.cpp, Float.cpp
void decodeIntegerArithmetic(Decoder &d, Type type);
void decodeLogic(Decoder &d);
void decodeShift(Decoder &d);
void decodeBitField(Decoder &d);
void decodeBitCount(Decoder &d);
void decodePermute(Decoder &d);
void decodeFloatArithmetic(Decoder &d, Type type);

// Compare.cpp, Convert.cpp
void decodeCompare(Decoder &d);
void decodeSelect(Decoder &d);
void decodeTestClass(Decoder &d);
void decodeConvert(Decoder &d);

// Move.cpp, SpecialRegisters.cpp
void decodeMove(Decoder &d);
void decodeConvertAddress(Decoder &d);
void decodeMapAddress(Decoder &d);
Slot readSpecialRegister(Decoder &d, std::string_view name, Type type);

// Memory.cpp, Atomic.cpp
void decodeLoad(Decoder &d);
void decodeStore(Decoder &d);
void decodeCacheHint(Decoder &d);
void decodeFence(Decoder &d);
void decodeAtomic(Decoder &d);
void decodeWarpReduce(Decoder &d);

// Control.cpp
void decodeBranch(Decoder &d);
void decodeIndexedBranch(Decoder &d);
void decodeCall(Decoder &d);
void decodeReturn(Decoder &d);
void decodeTrap(Decoder &d);
void decodeProfilerEvent(Decoder &d);
void decodeSleep(Decoder &d);
void decodeGridDependency(Decoder &d);
void decodeSetMaxRegisters(Decoder &d);

// Collective.cpp, Barrier.cpp, MBarrier.cpp
void decodeShuffle(Decoder &d);
void decodeVote(Decoder &d);
void decodeElect(Decoder &d);
void decodeActiveMask(Decoder &d);
void decodeBarrier(Decoder &d);
void decodeMBarrier(Decoder &d);

// ThreadCopy.cpp, BulkCopy.cpp
void decodeThreadCopy(Decoder &d);
void decodeBulkCopy(Decoder &d);

// MatrixMove.cpp, Mma.cpp, ScaledMma.cpp, Wgmma.cpp
void decodeMatrixMove(Decoder &d);
void decodeMma(Decoder &d);
void decodeScaledMma(Decoder &d);
void decodeWgmma(Decoder &d);

// Tcgen05.cpp, Tcgen05Mma.cpp
void decodeTcgen05(Decoder &d);

inline constexpr InstructionSet ptxInstructions{findFamily, readSpecialRegister};

} // namespace warpsmith::sim
