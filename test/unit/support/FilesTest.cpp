#include "support/MappedPages.h"
#include "support/Npy.h"
#include "support/Sha256.h"
#include "test/unit/Helpers.h"

using namespace warpsmith;
using namespace std::string_literals;

TEST(Sha256, MatchesThePublishedVectors) {
  EXPECT_EQ(sha256(""), "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
  EXPECT_EQ(sha256("abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq"),
            "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1");
  Sha256 million;
  for (int i = 0; i < 10000; ++i)
    million.update(std::string(100, 'a'));
  EXPECT_EQ(million.hex(), "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0");
}

TEST(Files, WritesWholeFilesAndNamesFailures) {
  ScratchFolder folder;
  writeFileAtomically(folder.path / "a", "old");
  writeFileAtomically(folder.path / "a", "new");
  EXPECT_EQ(readFile(folder.path / "a"), "new");
  EXPECT_EQ(asText(MappedFile(folder.path / "a").bytes()), "new");
  EXPECT_REFUSAL(readFile(folder.path / "b"), "b': No such file or directory");
  EXPECT_REFUSAL(readFile(folder.path), "Is a directory");
  EXPECT_REFUSAL(MappedFile{folder.path}, "a folder, not a file");
  EXPECT_REFUSAL(writeFileAtomically(folder.path / "b" / "c", ""), "b/c': No such file");
  EXPECT_REFUSAL(FileWriter("/dev/full").write("x"), "No space left on device");
}

TEST(Files, ReleasingPagesLosesNoData) {
  ScratchFolder folder;
  std::string onHeap(1 << 20, 'x');
  writeFileAtomically(folder.path / "a", onHeap);
  MappedFile mapped(folder.path / "a");
  releasePages(mapped.bytes().data() + 1, mapped.bytes().size() - 1);
  releasePages(onHeap.data(), onHeap.size());
  EXPECT_EQ(asText(mapped.bytes()), std::string(1 << 20, 'x'));
  EXPECT_EQ(onHeap, std::string(1 << 20, 'x'));
}

TEST(Files, ReplacesTheFileBehindALinkWholeAndKeepsItsPermissions) {
  namespace fs = std::filesystem;
  ScratchFolder folder;
  writeFileAtomically(folder.path / "file", "old");
  fs::permissions(folder.path / "file", fs::perms::owner_all);
  fs::create_symlink("file", folder.path / "link");
  MappedFile reader(folder.path / "file");
  writeFileAtomically(folder.path / "link", "new");
  EXPECT_EQ(asText(reader.bytes()), "old");
  EXPECT_TRUE(fs::is_symlink(folder.path / "link"));
  EXPECT_EQ(fs::status(folder.path / "file").permissions(), fs::perms::owner_all);
  EXPECT_EQ(readFile(folder.path / "file"), "new");
}

static std::string npy(const std::string &header, const std::string &data, char version = 1) {
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(header.size());
  return "\x93NUMPY"s + version + '\0' + length + header + data;
}

TEST(Npy, ReadsBigEndianFortranOrder) {
  HostTensor tensor = parseNpy(npy("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }",
                                   "\0\1\0\4\0\2\0\5\0\3\0\6"s, 3));
  EXPECT_EQ(tensor.type, ElementType::I16);
  EXPECT_EQ(formatShape(tensor.shape), "[2, 3]");
  EXPECT_EQ(asText(tensor.bytes), "\1\0\2\0\3\0\4\0\5\0\6\0"s);
}

TEST(Npy, WritesWhatNumPyLacksAsFloat32) {
  ScratchFolder folder;
  HostTensor scalar(ElementType::BF16, {});
  scalar.set(0, -1.5);
  writeNpy(folder.path / "x.npy", scalar);
  HostTensor back = readNpy(folder.path / "x.npy");
  EXPECT_EQ(back.type, ElementType::F32);
  EXPECT_TRUE(back.shape.empty());
  EXPECT_EQ(back.get(0), -1.5);
  EXPECT_EQ(std::filesystem::file_size(folder.path / "x.npy") % 64, 4u);
}

TEST(Npy, RefusesWithTheCause) {
  auto file = [](const std::string &type, const std::string &shape) {
    return npy("{'descr': " + type + ", 'fortran_order': False, 'shape': " + shape + "}", "1234");
  };
  EXPECT_REFUSAL(parseNpy("PK\3\4"), "zip archive");
  EXPECT_REFUSAL(parseNpy(npy("{}", "", 9)), "format version 9");
  EXPECT_REFUSAL(parseNpy(file("'<f4'", "(2,)")), "4 bytes of data, but f32 [2] takes 8");
  EXPECT_REFUSAL(parseNpy(file("'<V2'", "(2,)")), "save bfloat16");
  EXPECT_REFUSAL(parseNpy(file("[('a', '<f4')]", "(1,)")), "records");
  EXPECT_REFUSAL(parseNpy(file("'<f4'", "(-1,)")), "impossible");
  EXPECT_REFUSAL(parseNpy(file("'<f4'", "(x,)")), "malformed");
  std::string whole = file("'<f4'", "(1,)");
  for (size_t size = 0; size < whole.size(); ++size)
    EXPECT_THROW(parseNpy(whole.substr(0, size)), Error);
}
