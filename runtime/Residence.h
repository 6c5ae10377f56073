// What bundles hold on a device: one hardware context and five buffers. This is not public API.
//
// Several bundles can take turns in them, as the shapes of one model do. The pieces that their
// constants have in common then lie there once, and each bundle's streams are pointed to them.
#pragma once

#include "bundle/Bundle.h"
#include "runtime/Context.h"
#include "support/Fork.h"

#include <list>

namespace deploy::runtime {

/// One thread at a time.
class Residence {
  struct Piece {
    uint64_t offset = 0, bytes = 0;
    size_t hash = 0;
    int users = 0;
  };

public:
  /// One bundle's share. It must not outlive the residence.
  class Tenant {
  public:
    /// `streams` are those of the bundle, in the order in which its dispatches number them.
    Tenant(Residence &home, const bundle::Bundle &bundle, std::vector<Bytes> streams);
    Tenant(const Tenant &) = delete;
    Tenant &operator=(const Tenant &) = delete;
    ~Tenant() { leave(); }

    /// Makes the context and the buffers this bundle's. What another has left in them is lost.
    void enter();
    void resetState() { initialize(bundle::BufferId::State); }

  private:
    void placeConstants(const bundle::Buffer &plan, Bytes bytes);
    void leave();
    void initialize(bundle::BufferId id);

    Residence &home;
    Context::Code code;
    std::array<bundle::Buffer, bundle::kBufferCount> plans;
    std::array<Bytes, bundle::kBufferCount> contents;
    std::vector<std::list<Piece>::iterator> pieces;
  };

  explicit Residence(std::shared_ptr<Driver> driver) : driver(std::move(driver)) {}
  Residence(const Residence &) = delete;
  Residence &operator=(const Residence &) = delete;
  ~Residence();

  /// These three are those of the tenant that entered last.
  Context &context() { return loaded; }
  DeviceBuffer &buffer(bundle::BufferId id) { return *all[static_cast<size_t>(id)]; }
  std::span<const std::unique_ptr<DeviceBuffer>> buffers() const { return all; }

  /// What the tenants' constants take together.
  uint64_t constantBytes() const;

  const std::shared_ptr<Driver> driver;

private:
  std::list<Piece>::iterator findRoom(uint64_t bytes);
  void reserve(bundle::BufferId id, uint64_t bytes);

  Birthplace birthplace;
  std::array<std::unique_ptr<DeviceBuffer>, bundle::kBufferCount> all;
  Context loaded{*driver};
  const Tenant *current = nullptr;
  /// In the order of their offsets.
  std::list<Piece> pieces;
};

} // namespace deploy::runtime
