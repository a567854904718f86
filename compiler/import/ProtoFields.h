// Protobuf's wire format, for the fields that its generated code would copy.

#pragma once

#include <google/protobuf/message_lite.h>

#include <functional>
#include <string_view>

namespace warpsmith::onnx {

/// Parses `bytes` into `message`, except for one field, whose payloads go to `divert`.
/// False if the message is malformed, or as soon as `divert` returns false.
bool parseExcept(std::string_view bytes, google::protobuf::MessageLite &message, int number,
                 const std::function<bool(std::string_view)> &divert);

} // namespace warpsmith::onnx
