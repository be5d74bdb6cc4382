#include "selection.h"

#include <map>
#include <mutex>

#include "interface.h"

namespace vramkit::simulator {

namespace {

// Plain data: a thread_local with a destructor would run code of ours at thread exit, perhaps after an unload.
thread_local Selection* selected;

}  // namespace

Selection& Selected() {
  if (!selected) vramkitSelectMachine("");
  return *selected;
}

bool Selection::Open() {
  if (!machine) machine = Machine::Open(path);
  pid_namespace = OwnPidNamespace();
  return machine != nullptr;
}

// A real driver also takes a moment to notice a death. Whoever clears the state folder removes the machine's file.
void Selection::NoticeChanges() {
  const auto now = std::chrono::steady_clock::now();
  if (now - noticed_at < std::chrono::milliseconds(1)) return;
  noticed_at = now;
  if (machine->Removed()) {
    if (auto successor = Machine::Open(path)) machine = std::move(successor);
  }
  machine->Reap();
}

}  // namespace vramkit::simulator

void vramkitSelectMachine(const char* path) {
  using namespace vramkit::simulator;
  if (selected && selected->path == path) return;
  static auto& mutex = *new std::mutex;
  static auto& selections = *new std::map<std::string, Selection>;
  std::lock_guard lock(mutex);
  const auto [entry, is_new] = selections.try_emplace(path);
  if (is_new) entry->second.path = path;
  selected = &entry->second;
}
