#include "compiler/bundle/SkimManifest.h"

#include <nlohmann/json.hpp>

namespace warpsmith::bundle {
namespace {

/// The SAX handler. Returning false stops the parse.
struct Skimmer final : nlohmann::json::json_sax_t {
  bool start_object(size_t) override {
    keys.emplace_back();
    if (isAt({"targets", ""}))
      plan = {};
    return true;
  }
  bool key(std::string &name) override {
    keys.back() = name;
    return true;
  }
  bool end_object() override {
    keys.pop_back();
    return true;
  }
  bool string(std::string &value) override {
    if (isAt({"targets", "kernels", "name"}))
      plan.kernels.insert(value);
    else if (isAt({"targets", "target"}))
      plan.target = value;
    return wantsMore();
  }
  bool end_array() override {
    plan.hasAllKernels |= isAt({"targets", "kernels"});
    return wantsMore();
  }
  bool parse_error(size_t, const std::string &, const nlohmann::json::exception &) override {
    names.reset();
    return false;
  }

  bool start_array(size_t) override { return true; }
  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool number_integer(number_integer_t) override { return true; }
  bool number_unsigned(number_unsigned_t) override { return true; }
  bool number_float(number_float_t, const std::string &) override { return true; }
  bool binary(binary_t &) override { return true; }

  bool isAt(std::initializer_list<std::string_view> path) { return std::ranges::equal(keys, path); }

  /// Records the plan once its target and its kernels are both known, in whichever order.
  bool wantsMore() {
    if (plan.target && plan.hasAllKernels) {
      wanted.erase(*plan.target);
      (*names)[*plan.target].merge(plan.kernels);
      plan = {};
    }
    return !wanted.empty();
  }

  std::set<std::string> wanted;
  std::optional<KernelsByTarget> names{std::in_place};
  /// The current key of each enclosing object.
  std::vector<std::string> keys;
  struct {
    std::optional<std::string> target;
    std::set<std::string> kernels;
    bool hasAllKernels = false;
  } plan;
};

} // namespace

std::optional<KernelsByTarget> skimKernelNames(std::string_view json,
                                               std::set<std::string> wanted) {
  Skimmer skimmer;
  skimmer.wanted = std::move(wanted);
  nlohmann::json::sax_parse(json, &skimmer);
  return std::move(skimmer.names);
}

} // namespace warpsmith::bundle
