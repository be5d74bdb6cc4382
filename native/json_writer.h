// A reading crosses to JavaScript as one JSON text: it is made on the driver's thread, and V8 parses it faster than
// Node-API builds objects.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>

namespace vramkit {

class JsonWriter {
 public:
  JsonWriter() { text_.reserve(8192); }

  JsonWriter& Key(std::string_view name) {
    Separate();
    text_.append(1, '"').append(name).append("\":");
    return *this;
  }

  template <typename Members>
  void Object(Members write) {
    Enclose('{', write, '}');
  }

  template <typename Items>
  void Array(Items write) {
    Enclose('[', write, ']');
  }

  void Null() { Literal("null"); }
  void Boolean(bool value) { Literal(value ? "true" : "false"); }

  void Number(std::optional<unsigned long long> value) {
    if (!value) return Null();
    char digits[20];
    Literal({digits, static_cast<size_t>(std::to_chars(digits, digits + sizeof digits, *value).ptr - digits)});
  }

  // Empty text is unknown. Bytes that are not UTF-8 pass through, and become U+FFFD in JavaScript.
  void Text(std::string_view value) {
    if (value.empty()) return Null();
    Literal("\"");
    size_t copied = 0;
    for (size_t at = 0; at < value.size(); at++) {
      const unsigned char byte = value[at];
      if (byte >= ' ' && byte != '"' && byte != '\\') continue;
      const char* hex = "0123456789abcdef";
      text_.append(value, copied, at - copied).append({'\\', 'u', '0', '0', hex[byte >> 4], hex[byte & 15]});
      copied = at + 1;
    }
    text_.append(value, copied).append(1, '"');
  }

  std::string Take() { return std::move(text_); }

 private:
  void Separate() {
    if (!text_.empty() && text_.back() != '{' && text_.back() != '[' && text_.back() != ':') text_ += ',';
  }

  void Literal(std::string_view text) {
    Separate();
    text_ += text;
  }

  template <typename Content>
  void Enclose(char open, Content write, char close) {
    Separate();
    text_ += open;
    write();
    text_ += close;
  }

  std::string text_;
};

}  // namespace vramkit
