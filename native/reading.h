// A reading on its way to JavaScript: numbers and texts, each in the order written. lib/probe/nvml/reading.ts takes
// them out in the same order. Building objects through Node-API, or parsing JSON, costs more than the driver's calls.
#pragma once

#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace vramkit {

struct Reading {
  Reading() {
    numbers.reserve(256);
    texts.reserve(4096);
  }

  void Number(std::optional<unsigned long long> value) {
    numbers.push_back(value ? static_cast<double>(*value) : std::numeric_limits<double>::quiet_NaN());
  }

  // Says whether something optional follows, and returns the same.
  bool Flag(bool value) {
    numbers.push_back(value);
    return value;
  }

  // A list has no length: a flag announces each item, and another the end.
  void Item() { Flag(true); }
  void EndList() { Flag(false); }

  // Empty text is unknown. Bytes that are not UTF-8 become U+FFFD in JavaScript.
  void Text(std::string_view value) { texts.append(value).push_back('\0'); }

  std::vector<double> numbers;
  std::string texts;
};

}  // namespace vramkit
