#include "compiler/spills/Triton.h"

#include "runtime/Json.h"
#include "support/Error.h"
#include "support/Files.h"
#include "support/Text.h"

#include <fmt/ranges.h>

namespace warpsmith::spills {

namespace fs = std::filesystem;
using Shape = std::vector<int64_t>;

/// The extents of each tensor type in `text`.
static std::vector<Shape> shapesIn(std::string_view text) {
  std::vector<Shape> shapes;
  while (!(text = after(text, "tensor<")).empty()) {
    Shape &shape = shapes.emplace_back();
    for (std::string_view rest = text.substr(0, 64);
         std::optional<int64_t> extent = parseCount(before(rest, "x")); rest = after(rest, "x"))
      shape.push_back(*extent);
  }
  return shapes;
}

static double volume(const Shape &shape) {
  double product = 1;
  for (int64_t extent : shape)
    product *= extent;
  return product;
}

/// M, N and K of the first product, or else the largest tensor.
static Shape tileOf(std::string_view ir) {
  std::vector<Shape> product = shapesIn(before(after(ir, "= tt.dot"), "\n"));
  if (product.size() >= 3 && !product.front().empty()) {
    product.back().push_back(product.front().back());
    return product.back();
  }
  std::vector<Shape> shapes = shapesIn(ir);
  return shapes.empty() ? Shape() : std::ranges::max(shapes, {}, volume);
}

TritonShape readTritonIr(std::string_view ir) {
  std::string_view header = before(after(ir, "tt.func public"), "\n");
  std::vector<std::string> parts;
  for (std::string_view rest = header; !(rest = after(rest, "!tt.ptr<")).empty();) {
    std::string type(rest.begin(),
                     std::ranges::find_if_not(rest, [](unsigned char c) { return isalnum(c); }));
    if (!std::ranges::count(parts, type))
      parts.push_back(type);
  }
  if (Shape tile = tileOf(ir); !tile.empty())
    parts.push_back(fmt::to_string(fmt::join(tile, "x")));
  std::string arguments;
  for (std::string_view word : split(header, " "))
    if (!word.starts_with("loc(") && !word.starts_with('%'))
      arguments += word;
  return {fmt::to_string(fmt::join(parts, ",")),
          fmt::format("{} {:08}", arguments, std::ranges::count(ir, '='))};
}

/// `[f16,128x256x32,w8,s3]`
static void addConfiguration(Source &source, const runtime::JsonValue &metadata, fs::path file) {
  std::vector<std::string> parts;
  if (std::error_code error; fs::is_regular_file(file.replace_extension(".ttir"), error)) {
    TritonShape shape = readTritonIr(readFile(file));
    parts.push_back(shape.summary);
    source.specialisation = shape.specialisation;
  }
  // A field that is not set is null.
  auto add = [&](std::string_view key, char letter, int64_t usual) {
    try {
      if (int64_t value = metadata[key].integer(); value != usual)
        parts.push_back(fmt::format("{}{}", letter, value));
    } catch (const Error &) {
    }
  };
  add("num_warps", 'w', 0);
  add("num_stages", 's', 0);
  add("num_ctas", 'c', 1);
  add("maxnreg", 'r', 0);
  std::erase(parts, "");
  source.configuration = fmt::format("[{}]", fmt::join(parts, ","));
}

void addTritonMetadata(Source &source, const fs::path &file) {
  fs::path path = fs::path(file).replace_extension(".json");
  if (std::error_code error; !fs::is_regular_file(path, error))
    return;
  std::optional<runtime::JsonValue> metadata;
  try {
    metadata = runtime::JsonValue::parse(readFile(path));
    if (!metadata->has("num_warps") || (*metadata)["shared"].integer() < 0)
      return;
  } catch (const Error &) {
    // It is not Triton's, so the dynamic shared memory is reported as unknown.
    return;
  }
  source.files.push_back(path);
  source.dynamicShared = (*metadata)["shared"].integer();
  if (!metadata->has("name"))
    return;
  addConfiguration(source, *metadata, file);
  source.isFromBuild = true;
  // The kernel's own folder is named by a hash, which any edit changes.
  source.origin = fs::absolute(file).lexically_normal().parent_path().parent_path();
}

} // namespace warpsmith::spills
