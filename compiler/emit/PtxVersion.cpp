#include "compiler/emit/PtxVersion.h"

#include "support/Text.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"

namespace warpsmith::emit {

/// A TMA copy to `.shared::cta` needs a later PTX version than one to `.shared::cluster`.
constexpr const char *copyToBlock = ".g2s.cta.";
constexpr int copyToBlockVersion = 86;

/// The two forms share all operands but a multicast mask, its flag, and a group of blocks.
static void copyToCluster(llvm::CallInst &copy, llvm::Function &form) {
  llvm::IRBuilder<> builder(&copy);
  llvm::SmallVector<llvm::Value *> operands(copy.args());
  // A block's own address is valid in the cluster's space; a cast would go through a generic one.
  operands.front() = builder.CreateIntToPtr(
      builder.CreatePtrToInt(operands.front(), builder.getInt32Ty()), form.getArg(0)->getType());
  llvm::Value *hasHint = operands.pop_back_val(), *hint = operands.pop_back_val();
  operands.append({builder.getInt16(0), hint, builder.getFalse(), hasHint, builder.getInt32(0)});
  builder.CreateCall(&form, operands);
  copy.eraseFromParent();
}

void preferOlderSpellings(llvm::Module &module, const Target &target) {
  if (!target.has(Feature::TmaMulticast) || target.ptxVersion >= copyToBlockVersion)
    return;
  for (llvm::Function &newer : llvm::make_early_inc_range(module)) {
    if (!newer.isIntrinsic() || !newer.getName().contains(copyToBlock))
      continue;
    llvm::Function *older = llvm::Intrinsic::getOrInsertDeclaration(
        &module, llvm::Intrinsic::lookupIntrinsicID(replaceAll(newer.getName().str(), ".cta", "")));
    for (llvm::User *copy : llvm::make_early_inc_range(newer.users()))
      copyToCluster(*llvm::cast<llvm::CallInst>(copy), *older);
    newer.eraseFromParent();
  }
}

/// The PTX version that an intrinsic needs, or 0 if its targets' own versions suffice.
static int versionOfIntrinsic(llvm::StringRef name) {
  auto hasAny = [&](std::initializer_list<llvm::StringRef> parts) {
    return llvm::any_of(parts, [&](llvm::StringRef part) { return name.contains(part); });
  };
  auto since = [](Feature feature) { return featureInfo(feature).ptxVersion; };
  if (hasAny({copyToBlock}))
    return copyToBlockVersion;
  // A cluster's fence for shared memory alone.
  if (hasAny({".sync_restrict."}))
    return 86;
  // tcgen05's sizes of a block of scales.
  if (hasAny({".block16", ".block32"}))
    return 88;
  if (hasAny({".e2m1"}))
    return since(Feature::Fp4Convert);
  if (hasAny({".e4m3", ".e5m2"}))
    return since(hasAny({".mma."}) ? Feature::Fp8Mma : Feature::Fp8Convert);
  if (hasAny({".bulk.", ".mbarrier", ".fence.proxy.", ".tensormap", ".cluster.arrive.relaxed"}))
    return since(Feature::Tma);
  return hasAny({".elect."}) ? since(Feature::ElectSync) : 0;
}

static int versionOfParameters(const llvm::Function &function) {
  constexpr uint64_t mostBytesBefore81 = 4352;
  const llvm::DataLayout &layout = function.getDataLayout();
  uint64_t bytes = 0;
  for (const llvm::Argument &parameter : function.args()) {
    bool isCopied = parameter.hasByValAttr();
    uint64_t size =
        layout.getTypeAllocSize(isCopied ? parameter.getParamByValType() : parameter.getType());
    bytes = llvm::alignTo(bytes, isCopied ? parameter.getParamAlign().valueOrOne().value() : size);
    bytes += size;
  }
  return bytes > mostBytesBefore81 ? 81 : 0;
}

/// Without its own instruction, which PTX 7.0 lacks, widening a bf16 takes two.
static int versionOfConversions(const llvm::Function &function) {
  auto widensBf16 = [](const llvm::Instruction &each) {
    return llvm::isa<llvm::FPExtInst>(each) &&
           each.getOperand(0)->getType()->getScalarType()->isBFloatTy();
  };
  return llvm::any_of(llvm::instructions(function), widensBf16) ? 71 : 0;
}

static int versionOfInlinePtx(const llvm::Function &function) {
  int version = 0;
  for (const llvm::Instruction &each : llvm::instructions(function)) {
    const auto *call = llvm::dyn_cast<llvm::CallInst>(&each);
    const auto *code = call ? llvm::dyn_cast<llvm::InlineAsm>(call->getCalledOperand()) : nullptr;
    llvm::StringRef text = code ? code->getAsmString() : "";
    // A wgmma of integers that differ in signedness.
    if (text.contains(".u8.s8") || text.contains(".s8.u8"))
      return 84;
    // A cp.async that takes a predicate, to ignore its source.
    if (text.starts_with("cp.async.ca"))
      version = 75;
  }
  return version;
}

int oldestPtxVersion(const llvm::Module &module, const Target &target) {
  int version = target.ptxVersion;
  for (const llvm::Function &function : module)
    if (function.isIntrinsic())
      version = std::max(version, versionOfIntrinsic(function.getName()));
    else if (function.getCallingConv() == llvm::CallingConv::PTX_Kernel)
      version = std::max({version, versionOfParameters(function), versionOfConversions(function),
                          versionOfInlinePtx(function)});
  return version;
}

} // namespace warpsmith::emit
