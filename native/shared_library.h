// A library loaded at run time.
#pragma once

#include <string>

namespace vramkit {

class SharedLibrary {
 public:
  explicit SharedLibrary(const std::string& path);
  // Unloads the library, unless Pin() was called.
  ~SharedLibrary();
  SharedLibrary(const SharedLibrary&) = delete;
  SharedLibrary& operator=(const SharedLibrary&) = delete;

  bool loaded() const { return handle_ != nullptr; }
  // The loader's own words when it is not loaded.
  const std::string& error() const { return error_; }

  // For a library that has run: it may have left threads or exit handlers behind.
  void Pin() { pinned_ = true; }

  template <typename Signature>
  Signature* Find(const char* symbol) const {
    return reinterpret_cast<Signature*>(Address(symbol));
  }

  // The file that really provides `symbol`, links resolved; empty if there is none.
  std::string FileOf(const char* symbol) const;

 private:
  void* Address(const char* symbol) const;

  void* handle_ = nullptr;
  std::string error_;
  bool pinned_ = false;
};

}  // namespace vramkit
