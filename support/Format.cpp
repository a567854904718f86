// The one compiled copy of fmt. In header-only mode, every file that formats would compile its own,
// and the system's shared library would keep the binaries from travelling alone.

#include <fmt/format-inl.h>

// The templates that format.h declares but does not define.
namespace fmt::detail {
template thousands_sep_result<char> thousands_sep_impl(locale_ref);
template char decimal_point_impl(locale_ref);
template dragonbox::decimal_fp<float> dragonbox::to_decimal(float) noexcept;
template dragonbox::decimal_fp<double> dragonbox::to_decimal(double) noexcept;
} // namespace fmt::detail
