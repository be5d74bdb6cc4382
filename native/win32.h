// <windows.h>, and the step between our UTF-8 and its UTF-16.
#pragma once

#ifdef _WIN32
#ifndef NOMINMAX
#define NOMINMAX
#endif
#ifndef WIN32_LEAN_AND_MEAN
#define WIN32_LEAN_AND_MEAN
#endif
#include <windows.h>

#include <string>

namespace vramkit {

inline std::wstring Widen(const std::string& text) {
  std::wstring wide(text.size(), L'\0');
  const int size = static_cast<int>(text.size());
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size));
  return wide;
}

inline std::string Narrow(const std::wstring& wide) {
  std::string text(wide.size() * 3, '\0');
  const int size = static_cast<int>(wide.size());
  text.resize(WideCharToMultiByte(CP_UTF8, 0, wide.data(), size, text.data(), size * 3, nullptr, nullptr));
  return text;
}

}  // namespace vramkit
#endif
