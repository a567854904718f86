#include "simulator/instructions/Families.h"

#include <unordered_map>

namespace warpsmith::sim {

static void decodeArithmetic(Decoder &d) {
  Type type = d.takeType();
  isFloat(type) ? decodeFloatArithmetic(d, type) : decodeIntegerArithmetic(d, type);
}

static void decodeCopy(Decoder &d) {
  d.expectOneOf({"async"});
  d.take("bulk") ? decodeBulkCopy(d) : decodeThreadCopy(d);
}

Family findFamily(std::string_view name) {
  static const auto families = [] {
    std::unordered_map<std::string_view, Family> table;
    auto add = [&](Family family, Decoder::Names names) {
      for (std::string_view opcode : names)
        table[opcode] = family;
    };
    add(decodeArithmetic, {"add", "sub", "mul", "mad", "fma", "div", "rem", "abs", "neg", "min",
                           "max", "addc", "subc", "madc"});
    add(decodeArithmetic, {"copysign", "rcp", "sqrt", "rsqrt", "sin", "cos", "lg2", "ex2", "tanh"});
    add(decodeLogic, {"and", "or", "xor", "not", "lop3"});
    add(decodeShift, {"shl", "shr", "shf"});
    add(decodeBitField, {"bfe", "bfi", "bmsk", "szext"});
    add(decodeBitCount, {"popc", "clz", "bfind", "brev"});
    add(decodePermute, {"prmt"});
    add(decodeCompare, {"setp", "set"});
    add(decodeSelect, {"selp"});
    add(decodeTestClass, {"testp"});
    add(decodeConvert, {"cvt"});
    add(decodeMove, {"mov"});
    add(decodeConvertAddress, {"cvta", "isspacep"});
    add(decodeMapAddress, {"mapa"});
    add(decodeLoad, {"ld", "ldu"});
    add(decodeStore, {"st"});
    add(decodeCacheHint, {"prefetch", "prefetchu", "createpolicy"});
    add(decodeFence, {"fence", "membar"});
    add(decodeAtomic, {"atom", "red"});
    add(decodeBranch, {"bra"});
    add(decodeIndexedBranch, {"brx"});
    add([](Decoder &) {}, {"branchtargets"});
    add(decodeCall, {"call"});
    add(decodeReturn, {"ret", "exit"});
    add(decodeTrap, {"trap"});
    add(decodeSleep, {"nanosleep"});
    add(decodeProfilerEvent, {"pmevent"});
    add(decodeGridDependency, {"griddepcontrol"});
    add(decodeSetMaxRegisters, {"setmaxnreg"});
    add(decodeShuffle, {"shfl"});
    add(decodeVote, {"vote"});
    add(decodeElect, {"elect"});
    add(decodeWarpReduce, {"redux"});
    add(decodeActiveMask, {"activemask"});
    add(decodeBarrier, {"bar", "barrier"});
    add(decodeMBarrier, {"mbarrier"});
    add(decodeCopy, {"cp"});
    add(decodeMatrixMove, {"ldmatrix", "stmatrix", "movmatrix"});
    add(decodeMma, {"mma"});
    add(decodeWgmma, {"wgmma"});
    add(decodeTcgen05, {"tcgen05"});
    return table;
  }();
  auto found = families.find(name);
  return found == families.end() ? nullptr : found->second;
}

} // namespace warpsmith::sim
