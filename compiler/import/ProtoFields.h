// Protobuf's wire format, for the fields that its generated code would copy or does not know.

#pragma once

#include <google/protobuf/message_lite.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace warpsmith::onnx {

/// Parses `bytes` into `message`, except for one field, whose payloads go to `divert`.
/// False if the message is malformed, or as soon as `divert` returns false.
bool parseExcept(std::string_view bytes, google::protobuf::MessageLite &message, int number,
                 const std::function<bool(std::string_view)> &divert);

/// The payloads of a field that the generated code does not know.
std::vector<std::string> getUnknown(const std::string &unknownFields, int number);
/// The last of them, or an empty string.
std::string getUnknownString(const std::string &unknownFields, int number);

} // namespace warpsmith::onnx
