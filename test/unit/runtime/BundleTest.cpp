#include "runtime/Bundle.h"
#include "support/Crc32c.h"
#include "test/unit/Helpers.h"
#include "test/unit/runtime/Sample.h"

#include <nlohmann/json.hpp>

#include <thread>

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
  EXPECT_REFUSAL(edited(R"("version": 3)", R"("version": 4)"), "format version 4");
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

TEST_F(BundleFolder, KnowsItsKernelsHoweverTheManifestIsFormatted) {
  for (int indent : {-1, 4}) {
    writeBundle(sampleBundle({"sm_80", "sm_90a"}), path);
    // This also sorts the members, which puts "kernels" before "target".
    writeFileAtomically(path / manifestFile,
                        nlohmann::json::parse(readFile(path / manifestFile)).dump(indent));
    bundle::checkDestination(path);
    for (const char *file : {"mine.ptx", "mine.cubin"})
      writeFileAtomically(path / "sm_90a" / file, "mine");
    EXPECT_REFUSAL(bundle::checkDestination(path), "holds 'sm_90a/mine.");
    fs::remove_all(path);
  }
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

TEST_F(BundleFolder, RefusesAChangedWeight) {
  writeBundle(sampleBundle(), path);
  std::string weights = readFile(path / weightsFile);
  weights.back() ^= 1;
  writeFileAtomically(path / weightsFile, weights);
  EXPECT_REFUSAL(Bundle(path).mapWeights(), "the checksum of weight 'bias' is not the manifest's");
}

/// A bundle whose target and weights both tell which of two versions it is.
static bundle::BundleContents version(bool isSecond) {
  static constexpr std::byte ones[16] = {std::byte{1}};
  bundle::BundleContents contents = sampleBundle({isSecond ? "sm_80" : "sm_90a"});
  if (isSecond)
    contents.weights[1] = ones;
  return contents;
}

static void expectOneVersion(const Bundle &bundle) {
  const TargetPlan &plan = bundle.manifest.targets[0];
  EXPECT_EQ(bundle.readCode(plan, plan.kernels[1], CodeKind::Cubin), "cubin " + plan.target);
  EXPECT_EQ(bundle.mapWeights().data[1][0] == std::byte{1}, plan.target == "sm_80");
}

TEST_F(BundleFolder, StaysOneVersionForItsReader) {
  writeBundle(version(false), path);
  Bundle bundle(path);
  EXPECT_FALSE(bundle.isReplaced());
  writeBundle(version(true), path);
  EXPECT_TRUE(bundle.isReplaced());
  expectOneVersion(bundle);

  std::atomic<bool> isDone = false;
  std::jthread compiler([&] {
    for (int round = 0; round < 100; ++round)
      writeBundle(version(round % 2), path);
    isDone = true;
  });
  while (!isDone)
    expectOneVersion(Bundle(path));
}

TEST_F(BundleFolder, KeepsItsPermissions) {
  createFolder(scratch.path / "usual");
  writeBundle(sampleBundle(), path);
  EXPECT_EQ(fs::status(path).permissions(), fs::status(scratch.path / "usual").permissions());
  const std::map<fs::path, fs::perms> modes = {{path, fs::perms{0710}},
                                               {path / "sm_90a", fs::perms{0500}},
                                               {path / weightsFile, fs::perms{0600}}};
  for (const auto &[entry, mode] : modes)
    fs::permissions(entry, mode);
  writeBundle(sampleBundle(), path);
  for (const auto &[entry, mode] : modes)
    EXPECT_EQ(fs::status(entry).permissions(), mode) << entry;
  EXPECT_EQ(entriesBeside(), 2);
}

TEST_F(BundleFolder, NeverReplacesAnInputOrAManifestThatOnlyNamesTheFormat) {
  writeBundle(sampleBundle(), path);
  fs::create_symlink(path / "sm_90a" / "small.ptx", scratch.path / "mine.ptx");
  const fs::path inputs[] = {"", scratch.path / "absent", scratch.path / "mine.ptx"};
  EXPECT_REFUSAL(bundle::checkDestination(path, inputs), "holds the input");
  bundle::checkDestination(path, std::span(inputs).first(2));
  writeFileAtomically(path / manifestFile, R"({"name": "warpsmith-bundle"})");
  EXPECT_REFUSAL(writeBundle(sampleBundle(), path), "is not a bundle");
}

TEST(Crc32c, IsTheStandardChecksumAtEveryLength) {
  std::vector<std::byte> data((17 << 20) + 5);
  std::ranges::generate(data, [state = 1U]() mutable { return std::byte((state *= 69069) >> 24); });
  std::vector<std::span<const std::byte>> buffers{std::as_bytes(std::span("123456789", 9))};
  std::vector<uint32_t> expected{0xe3069283};
  uint32_t state = UINT32_MAX;
  for (size_t size = 0; size < data.size(); ++size) {
    if (size < 100 || size == 8 << 20 || size + 1 == data.size()) {
      buffers.emplace_back(data.data(), size);
      expected.push_back(~state);
    }
    state ^= static_cast<uint8_t>(data[size]);
    for (int bit = 0; bit < 8; ++bit)
      state = (state >> 1) ^ (state & 1) * 0x82f63b78;
  }
  EXPECT_EQ(crc32c(buffers), expected);
}
