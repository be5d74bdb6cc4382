// The memory of a simulated machine. There is no lock over the whole, so no stopped process can hold up the others.
#pragma once

#include <memory>
#include <string>

#include "layout.h"
#include "system.h"

namespace vramkit::simulator {

class Machine {
 public:
  // Null if the file is not a machine of this format.
  static std::unique_ptr<Machine> Open(const std::string& path);

  Layout& layout() const { return *static_cast<Layout*>(file_.data()); }
  bool Removed() const { return file_.Removed(); }
  int DeviceCount() const;
  int BlockCount() const;

  // Ends the blocks whose processes have died. Not for an instance that owns a block: it would end its own.
  void Reap();
  // Whether the driver shows its process.
  bool IsListed(const Block& block) const;
  // Also true for a block on one of the device's slices.
  bool IsOn(const Block& block, int device) const;
  // On a device and its slices, with what has not returned yet.
  int64_t UsedBytes(int device) const;
  // Whether a living process other than the owner of `own` has memory on the device.
  bool HasOtherProcess(int device, const Block* own) const;
  // The device itself, or the card that it is a slice of.
  const Device& CardOf(int device) const;

  // Takes an unused block for this process; null if there is none. It ends with this instance.
  Block* Claim(int device);

 private:
  explicit Machine(const std::string& path) : file_(path, sizeof(Layout)) {}
  bool HoldsMemory(const Block& block) const;

  MappedFile file_;
};

}  // namespace vramkit::simulator
