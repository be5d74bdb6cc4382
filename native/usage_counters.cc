#include "usage_counters.h"

#ifdef _WIN32
#include "display_adapters.h"
// These two need <windows.h> first.
#include <pdh.h>
#include <pdhmsg.h>

#include <chrono>
#include <future>
#include <optional>
#include <thread>

namespace vramkit {

namespace {

// "Local Usage" is what a process has on the card now. "Dedicated Usage" also counts what has been paged out.
constexpr wchar_t kCounterPath[] = L"\\GPU Process Memory(*)\\Local Usage";
constexpr std::chrono::seconds kLongestWait{5};

// The counter in PDH, Windows' library for reading counters. Each method returns PDH's status, which is 0 for success.
class Query {
 public:
  explicit Query(const std::string& path) : pdh_(path) {}

  DWORD Open() {
    if (!open_ || !add_ || !collect_ || !get_values_) return ERROR_MOD_NOT_FOUND;
    if (const DWORD status = open_(nullptr, 0, &query_)) return status;
    // Counters have other names in other languages.
    return add_(query_, kCounterPath, 0, &counter_);
  }

  DWORD Collect() {
    count_ = 0;
    if (const DWORD status = collect_(query_)) return status;
    DWORD bytes = 0;
    DWORD status = get_values_(counter_, PDH_FMT_LARGE, &bytes, &count_, nullptr);
    if (status != static_cast<DWORD>(PDH_MORE_DATA)) {
      count_ = 0;
      return status;
    }
    // The instances' names follow the items in the same buffer.
    items_.resize(bytes / sizeof(Item) + 1);
    return get_values_(counter_, PDH_FMT_LARGE, &bytes, &count_, items_.data());
  }

  // Writes what the last successful Collect() found.
  void WriteValues(Reading& out) const {
    for (DWORD i = 0; i < count_; i++) {
      const PDH_FMT_COUNTERVALUE& value = items_[i].FmtValue;
      if (value.CStatus != PDH_CSTATUS_VALID_DATA && value.CStatus != PDH_CSTATUS_NEW_DATA) continue;
      out.Item();
      out.Text(Narrow(items_[i].szName));
      out.Number(static_cast<unsigned long long>(value.largeValue));
    }
    out.EndList();
  }

 private:
  using Item = PDH_FMT_COUNTERVALUE_ITEM_W;

  SharedLibrary pdh_;
#define FUNCTION(member, symbol) decltype(&symbol) member = pdh_.Find<decltype(symbol)>(#symbol)
  FUNCTION(open_, PdhOpenQueryW);
  FUNCTION(add_, PdhAddEnglishCounterW);
  FUNCTION(collect_, PdhCollectQueryData);
  FUNCTION(get_values_, PdhGetFormattedCounterArrayW);
#undef FUNCTION
  PDH_HQUERY query_ = nullptr;
  PDH_HCOUNTER counter_ = nullptr;
  std::vector<Item> items_;
  DWORD count_ = 0;
};

void WriteAdapters(const std::vector<DisplayAdapter>& adapters, Reading& out) {
  for (const auto& [id, bus, device, function] : adapters) {
    out.Item();
    out.Number(static_cast<DWORD>(id.HighPart));
    out.Number(id.LowPart);
    out.Number(bus);
    out.Number(device);
    out.Number(function);
  }
  out.EndList();
}

}  // namespace

struct UsageCounters::State {
  CounterLibraries libraries;
  // The status of the opening. Until it is ready, only the opening thread touches `gdi` and `query`.
  std::shared_future<DWORD> opened;
  std::optional<SharedLibrary> gdi;
  std::optional<Query> query;
  std::vector<DisplayAdapter> adapters;

  DWORD Open() {
    gdi.emplace(libraries.gdi);
    return query.emplace(libraries.pdh).Open();
  }
};

UsageCounters::UsageCounters(CounterLibraries libraries) : state_(*new State) { state_.libraries = std::move(libraries); }

void UsageCounters::ForgetAdapters() { state_.adapters.clear(); }

void UsageCounters::Write(bool wait, Reading& out) {
  if (!out.Flag(!state_.libraries.pdh.empty())) return;
  if (!state_.opened.valid()) {
    std::packaged_task<DWORD()> open([&state = state_] { return state.Open(); });
    state_.opened = open.get_future();
    std::thread(std::move(open)).detach();
  }
  const bool ready = state_.opened.wait_for(wait ? kLongestWait : std::chrono::seconds{0}) == std::future_status::ready;
  DWORD status = ready ? state_.opened.get() : static_cast<DWORD>(ERROR_NOT_READY);
  if (status == 0) status = state_.query->Collect();
  out.Number(status);
  if (status != 0) return;

  if (state_.adapters.empty()) state_.adapters = ListDisplayAdapters(*state_.gdi);
  WriteAdapters(state_.adapters, out);
  state_.query->WriteValues(out);
}

}  // namespace vramkit
#endif
