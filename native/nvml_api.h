// NVML's entry points, each looked up on its own. One that the library lacks answers "function not found".
#pragma once

#include "nvml_abi.h"
#include "shared_library.h"

namespace vramkit {

template <typename Signature>
class EntryPoint;

template <typename... Parameters>
class EntryPoint<nvml::Status(Parameters...)> {
 public:
  EntryPoint(const SharedLibrary& library, const char* symbol)
      : function_(library.Find<nvml::Status(Parameters...)>(symbol)) {}

  nvml::Status operator()(Parameters... arguments) const {
    return function_ ? function_(arguments...) : nvml::kFunctionNotFound;
  }

 private:
  nvml::Status (*function_)(Parameters...);
};

struct NvmlApi {
  const SharedLibrary& library;
#define X(symbol, ...) EntryPoint<nvml::Status(__VA_ARGS__)> symbol{library, #symbol};
  NVML_FUNCTIONS(X)
#undef X
};

}  // namespace vramkit
