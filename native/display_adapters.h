// Windows' display adapters. The counters name a card by its adapter's id, and NVML by its PCI address.
#pragma once

#ifdef _WIN32
#include <vector>

#include "shared_library.h"
#include "win32.h"

namespace vramkit {

struct DisplayAdapter {
  LUID id;
  unsigned bus, device, function;
};

// The adapters that have a PCI address. `gdi` is gdi32.dll. The list is empty if Windows does not answer.
std::vector<DisplayAdapter> ListDisplayAdapters(const SharedLibrary& gdi);

}  // namespace vramkit
#endif
