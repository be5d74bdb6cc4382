#include "shared_library.h"

#ifdef _WIN32
#include "win32.h"
#else
#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#endif

namespace vramkit {

#ifdef _WIN32

SharedLibrary::SharedLibrary(const std::string& path) {
  // What the library needs in turn comes from its own folder or the system's, never from the working folder.
  const DWORD search = LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_SYSTEM32;
  handle_ = LoadLibraryExW(Widen(path).c_str(), nullptr, search);
  if (handle_) return;
  const DWORD code = GetLastError();
  error_ = code == ERROR_MOD_NOT_FOUND ? "No such file" : "Windows error " + std::to_string(code);
}

SharedLibrary::~SharedLibrary() {
  if (handle_ && !pinned_) FreeLibrary(static_cast<HMODULE>(handle_));
}

void* SharedLibrary::Address(const char* symbol) const {
  return handle_ ? reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_), symbol)) : nullptr;
}

std::string SharedLibrary::FileOf(const char* symbol) const {
  if (!Address(symbol)) return {};
  std::wstring path(32768, L'\0');
  path.resize(GetModuleFileNameW(static_cast<HMODULE>(handle_), path.data(), static_cast<DWORD>(path.size())));
  return Narrow(path);
}

#else

SharedLibrary::SharedLibrary(const std::string& path) : handle_(dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
  if (handle_) return;
  const char* message = dlerror();
  error_ = message ? message : "the loader gave no reason";
}

SharedLibrary::~SharedLibrary() {
  if (handle_ && !pinned_) dlclose(handle_);
}

void* SharedLibrary::Address(const char* symbol) const { return handle_ ? dlsym(handle_, symbol) : nullptr; }

std::string SharedLibrary::FileOf(const char* symbol) const {
  Dl_info info;
  void* address = Address(symbol);
  if (!address || !dladdr(address, &info) || !info.dli_fname) return {};
  char resolved[PATH_MAX];
  return realpath(info.dli_fname, resolved) ? resolved : info.dli_fname;
}

#endif

}  // namespace vramkit
