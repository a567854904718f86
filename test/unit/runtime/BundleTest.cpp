#include "runtime/Bundle.h"
#include "test/unit/Helpers.h"
#include "test/unit/runtime/Sample.h"

using namespace warpsmith;
using namespace warpsmith::runtime;
using bundle::writeBundle;
namespace fs = std::filesystem;

TEST(Expr, FoldsAndMerges) {
  ExprTable e;
  ExprId a = e.symbol(0), b = e.symbol(1);
  EXPECT_EQ(e.add(a, b), e.add(b, a));
  EXPECT_NE(e.floorDiv(a, b), e.floorDiv(b, a));
  EXPECT_EQ(e.add(e.mul(a, ExprId::One), e.mul(b, ExprId::Zero)), a);
  EXPECT_EQ(e.constantValue(e.ceilDiv(e.constant(7), e.constant(2))), 4);
  EXPECT_EQ(e.constantValue(e.mod(e.constant(-7), e.constant(3))), 2);
}

TEST(Expr, DividesDownwardsAndReportsOverflow) {
  EXPECT_EQ(applyBinary(ExprOp::FloorDiv, -7, 2), -4);
  EXPECT_EQ(applyBinary(ExprOp::FloorDiv, 7, 0), 0);
  EXPECT_FALSE(applyBinary(ExprOp::FloorDiv, INT64_MIN, -1));
  EXPECT_FALSE(applyBinary(ExprOp::Mul, int64_t{1} << 32, int64_t{1} << 31));
}

TEST(Expr, PrintsWithTheParenthesesItNeeds) {
  Manifest manifest = sampleBundle().manifest;
  ExprTable &e = manifest.exprs;
  ExprId total = e.add(e.symbol(0), e.symbol(1));
  EXPECT_EQ(printExpr(manifest, e.mul(total, e.floorDiv(total, e.smCount()))),
            "(seq + past) * ((seq + past) / sm_count)");
  ExprId guard = e.max(ExprId::Zero, e.lessEqual(total, e.smCount()));
  guard = e.max(guard, e.lessEqual(e.constant(512), total));
  EXPECT_EQ(printExpr(manifest, guard), "seq + past <= sm_count or 512 <= seq + past");
}

TEST(Manifest, SurvivesARoundTrip) {
  std::string text = printManifest(sampleBundle({"sm_80", "sm_90a"}).manifest);
  EXPECT_EQ(printManifest(parseManifest(text)), text);
}

TEST(Manifest, IsWrittenAnOperationAtATime) {
  Manifest manifest = sampleBundle().manifest;
  std::vector<Operation> &operations = manifest.targets[0].operations;
  operations.resize(1000, Operation(operations.back()));
  std::string text;
  size_t longest = 0;
  printManifest(manifest, [&](std::string_view piece) {
    text += piece;
    longest = std::max(longest, piece.size());
  });
  EXPECT_LT(longest, text.size() / 100);
  EXPECT_EQ(parseManifest(text).targets[0].operations.size(), 1000U);

  operations.clear();
  EXPECT_TRUE(parseManifest(printManifest(manifest)).targets[0].operations.empty());
}

TEST(Manifest, RefusesDamageAndSaysWhere) {
  std::string text = printManifest(sampleBundle().manifest);
  auto edited = [&](std::string_view from, std::string_view to) {
    return parseManifest(std::string(text).replace(text.find(from), from.size(), to));
  };
  EXPECT_REFUSAL(parseManifest(text.substr(0, 100)), "not valid JSON");
  EXPECT_REFUSAL(parseManifest(std::string(100000, '[') + std::string(100000, ']')),
                 "not the manifest");
  EXPECT_REFUSAL(edited(R"("version": 2)", R"("version": 3)"), "format version 3");
  EXPECT_REFUSAL(edited(R"("f16")", R"("f17")"), "inputs[0].type is 'f17'");
  EXPECT_REFUSAL(edited(R"("max": 100)", R"("max": "100")"),
                 "symbols[0].max must be a 64-bit integer");
  EXPECT_REFUSAL(edited(R"("max": 100)", R"("max": 1e999)"), "too large");
  EXPECT_REFUSAL(edited(R"("guard")", R"("gourd")"), "variants[0] has no 'guard'");
  EXPECT_REFUSAL(edited(R"("kernel": 1)", R"("kernel": 2)"), "refers to kernel 2");
  EXPECT_REFUSAL(edited(R"(["add", 2, 3])", R"(["add", 2, 30])"), "earlier expression 30");
  EXPECT_REFUSAL(edited(R"(["add", 2, 3])", R"(["add", 2, 2])"), "'past' is in no input's shape");
  EXPECT_REFUSAL(edited(R"("small")", R"("../small")"), "only letters");
  EXPECT_REFUSAL(edited(R"("cache")", R"("x")"), "input 'x' appears twice");
  EXPECT_REFUSAL(edited("[8, 64]", "[4, 64]"), "multiple of 16 bytes");
}

namespace {
struct BundleFolder : testing::Test {
  auto entriesBeside() const { return std::distance(fs::directory_iterator(scratch.path), {}); }

  ScratchFolder scratch;
  fs::path path = scratch.path / "a model.ws";
};
} // namespace

TEST_F(BundleFolder, IsReplacedWholeAndRepeatably) {
  writeBundle(sampleBundle(), path);
  std::string first = readFile(path / manifestFile);
  writeBundle(sampleBundle({"sm_80"}), path / "");
  EXPECT_FALSE(fs::exists(path / "sm_90a"));
  writeBundle(sampleBundle(), path);
  EXPECT_EQ(readFile(path / manifestFile), first);
  EXPECT_EQ(entriesBeside(), 1);
}

TEST_F(BundleFolder, OutlivesAFailedWrite) {
  writeBundle(sampleBundle(), path);
  bundle::BundleContents broken = sampleBundle({"sm_80"});
  broken.weights[1] = broken.weights[0];
  EXPECT_REFUSAL(writeBundle(broken, path),
                 "weight 'bias' has 3 bytes, but its type and shape take 16");
  EXPECT_EQ(Bundle(path).manifest.targets[0].target, "sm_90a");
  EXPECT_EQ(entriesBeside(), 1);
}

TEST_F(BundleFolder, NeverReplacesTheUsersFiles) {
  writeBundle(sampleBundle(), path);
  writeFileAtomically(path / "sm_90a" / "notes.txt", "mine");
  EXPECT_REFUSAL(writeBundle(sampleBundle(), path), "holds 'sm_90a/notes.txt'");
  EXPECT_REFUSAL(writeBundle(sampleBundle(), path / "sm_90a" / "notes.txt"), "is not a bundle");
  writeFileAtomically(scratch.path / manifestFile, R"({"name": "a web app"})");
  EXPECT_REFUSAL(writeBundle(sampleBundle(), scratch.path), "is not a bundle");
  EXPECT_EQ(readFile(path / "sm_90a" / "notes.txt"), "mine");
}

TEST_F(BundleFolder, TellsTheUsersCodeFromItsOwn) {
  writeBundle(sampleBundle(), path);
  fs::copy(path / "sm_90a", path / "sm_90a_backup");
  EXPECT_REFUSAL(writeBundle(sampleBundle(), path), "holds 'sm_90a_backup'");
  fs::remove_all(path / "sm_90a_backup");

  writeFileAtomically(path / "sm_90a" / "edited.ptx", "mine");
  EXPECT_REFUSAL(writeBundle(sampleBundle(), path), "holds 'sm_90a/edited.ptx'");
  fs::resize_file(path / manifestFile, 100);
  EXPECT_REFUSAL(writeBundle(sampleBundle(), path), "holds 'sm_90a/edited.ptx'");

  fs::remove(path / "sm_90a" / "edited.ptx");
  writeBundle(sampleBundle(), path);
  EXPECT_EQ(Bundle(path).manifest.targets[0].target, "sm_90a");
}

TEST_F(BundleFolder, KnowsEachTargetsOwnKernels) {
  bundle::BundleContents contents = sampleBundle({"sm_80", "sm_90a"});
  contents.manifest.targets[1].kernels[0].name = "hopper";
  writeBundle(contents, path);
  for (const std::string &name :
       {std::string("hopper"), contents.manifest.targets[0].operations[0].name}) {
    fs::path file = fs::path("sm_80") / (name + ".ptx");
    writeFileAtomically(path / file, "mine");
    EXPECT_REFUSAL(writeBundle(contents, path), "holds '" + file.string() + "'");
    fs::remove(path / file);
  }
  writeBundle(contents, path);
}

TEST_F(BundleFolder, RefusesDamagedFiles) {
  EXPECT_REFUSAL(Bundle{path}, "No such file");
  EXPECT_REFUSAL(Bundle{scratch.path}, "it has no manifest.json");
  writeBundle(sampleBundle(), path);
  Bundle bundle(path);
  const TargetPlan &plan = bundle.manifest.targets[0];
  fs::resize_file(path / "sm_90a" / "small.cubin", 3);
  EXPECT_REFUSAL(bundle.readCode(plan, plan.kernels[0], CodeKind::Cubin),
                 "small.cubin': its SHA-256");

  EXPECT_EQ(bundle.mapWeights().data[1].size(), 16u);
  fs::resize_file(path / weightsFile, fs::file_size(path / weightsFile) - 1);
  EXPECT_REFUSAL(bundle.mapWeights(), "'bias' ends at byte 19 of the data, and there are only 18");
  bundle.manifest.weights[1].type = ElementType::BF16;
  EXPECT_REFUSAL(bundle.mapWeights(), "'bias' is F16 [8], but the manifest says BF16 [8]");
  bundle.manifest.weights[1].name = "offset";
  EXPECT_REFUSAL(bundle.mapWeights(), "it lacks the weight 'offset'");
  fs::resize_file(path / weightsFile, 20);
  EXPECT_REFUSAL(bundle.mapWeights(), "ends inside its header");
}
