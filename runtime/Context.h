// One hardware context, in which bundles with different core programs take turns. This is not
// public API.
//
// The context has the xclbin of one bundle, its host. Any other is a guest: its streams get a
// prologue, which resets the cores and writes the words in which its program differs. Each of its
// dispatches needs that, since the driver may restore the xclbin between any two.
#pragma once

#include "runtime/Driver.h"
#include "xdna/formats/Cdo.h"

#include <map>

namespace deploy::runtime {

/// One thread at a time.
class Context {
public:
  /// What a bundle runs.
  struct Code {
    Bytes xclbin;
    /// In the order in which its dispatches number them.
    std::vector<Bytes> streams;
    /// Its streams begin by loading whole programs.
    bool loadsCores = false;
    /// Otherwise it is neither a guest nor a host to others.
    bool isSharing = false;
  };

  explicit Context(Driver &driver) : driver(driver) {}
  Context(const Context &) = delete;
  Context &operator=(const Context &) = delete;

  /// The calls below are for `code`, which must stay where it is until another enters.
  void enter(Code &code);
  /// As a Design's. Operations and offsets count in the bundle's own streams.
  double dispatch(size_t stream, std::span<DeviceBuffer *const> buffers);
  void rewrite(size_t stream, size_t offsetBytes, uint32_t word);
  /// Forgets the context without ending it, as a forked child must.
  void abandon() { std::ignore = design.release(); }

private:
  /// The words of the cores' program memories that are known, by the address of each memory.
  using Programs = std::map<uint32_t, std::vector<std::optional<uint32_t>>>;

  void open();
  xdna::Cdo prologueFor(const xdna::Cdo &configuration);
  void use(xdna::Cdo commands);
  void settle();

  Driver &driver;
  std::unique_ptr<Design> design;
  Code *current = nullptr;

  /// The host's configuration but for its programs. Empty if it takes no guests.
  xdna::Cdo fabric;
  /// What the cores hold if the driver has restored the xclbin, and if it has not.
  Programs restored, left;

  /// Of the streams that `design` has now.
  xdna::Cdo prologue;
  size_t prologueBytes = 0;
  double prologueUs = 0;
  /// The current bundle's configuration, until its first dispatch has repaired what others left.
  std::optional<xdna::Cdo> unsettled;
  /// What prologues have cost since the current bundle entered.
  double spentUs = 0;
};

} // namespace deploy::runtime
