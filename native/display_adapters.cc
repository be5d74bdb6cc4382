#include "display_adapters.h"

#ifdef _WIN32

namespace vramkit {

namespace {

// These follow d3dkmthk.h, which MinGW lacks.
struct AdapterInfo {  // D3DKMT_ADAPTERINFO
  UINT handle;
  LUID id;
  ULONG sources;
  BOOL prefers_precise_regions;
};

struct AdapterList {  // D3DKMT_ENUMADAPTERS2
  ULONG count;
  AdapterInfo* adapters;
};

struct AdapterQuestion {  // D3DKMT_QUERYADAPTERINFO
  UINT handle;
  int type;
  void* answer;
  UINT answer_size;
};

struct AdapterAddress {  // D3DKMT_ADAPTERADDRESS
  UINT bus, device, function;
};

constexpr int kAdapterAddress = 6;  // KMTQAITYPE_ADAPTERADDRESS

}  // namespace

// Each of these calls returns 0 when it succeeds.
std::vector<DisplayAdapter> ListDisplayAdapters(const SharedLibrary& gdi) {
  const auto enumerate = gdi.Find<LONG WINAPI(AdapterList*)>("D3DKMTEnumAdapters2");
  const auto ask = gdi.Find<LONG WINAPI(AdapterQuestion*)>("D3DKMTQueryAdapterInfo");
  const auto close = gdi.Find<LONG WINAPI(const UINT*)>("D3DKMTCloseAdapter");
  AdapterList list{0, nullptr};
  if (!enumerate || !ask || !close || enumerate(&list) != 0 || list.count == 0) return {};

  std::vector<AdapterInfo> opened(list.count);
  list.adapters = opened.data();
  if (enumerate(&list) != 0) return {};
  opened.resize(list.count);

  std::vector<DisplayAdapter> adapters;
  for (const AdapterInfo& adapter : opened) {
    AdapterAddress address{};
    AdapterQuestion question{adapter.handle, kAdapterAddress, &address, sizeof address};
    if (ask(&question) == 0) adapters.push_back({adapter.id, address.bus, address.device, address.function});
    close(&adapter.handle);
  }
  return adapters;
}

}  // namespace vramkit
#endif
