// What bundles hold on a device: one hardware context and five buffers.

#include "runtime/Residence.h"

#include "runtime/check/ManifestOptions.h"
#include "support/File.h"
#include "support/Text.h"
#include "xdna/formats/InstructionStream.h"

#include <algorithm>
#include <utility>

namespace deploy::runtime {

using bundle::BufferId;

/// NaN in every float type, so that code which relies on unwritten scratch memory shows itself.
constexpr uint8_t kScratchByte = 0xFF;
/// As the compiler aligns them.
constexpr uint64_t kPieceAlignmentBytes = 128;

static uint64_t aligned(uint64_t offset) {
  return (offset + kPieceAlignmentBytes - 1) / kPieceAlignmentBytes * kPieceAlignmentBytes;
}

static void applyFills(const bundle::Buffer &plan, std::span<uint8_t> memory) {
  for (const bundle::Fill &fill : plan.fills)
    for (uint64_t at = fill.offsetBytes; at < fill.offsetBytes + fill.bytes; ++at)
      memory[at] = fill.pattern >> (at % 4 * 8);
}

Residence::~Residence() {
  if (birthplace.isThisProcess())
    return;
  loaded.abandon();
  for (std::unique_ptr<DeviceBuffer> &owner : all)
    std::ignore = owner.release();
}

uint64_t Residence::constantBytes() const {
  uint64_t bytes = 0;
  for (const Piece &piece : pieces)
    bytes += piece.bytes;
  return bytes;
}

/// The first gap that is large enough, or the end.
std::list<Residence::Piece>::iterator Residence::findRoom(uint64_t bytes) {
  uint64_t offset = 0;
  auto next = pieces.begin();
  for (; next != pieces.end() && offset + bytes > next->offset; ++next)
    offset = aligned(next->offset + next->bytes);
  return pieces.insert(next, {offset, bytes});
}

/// Only the constants keep their contents. They grow by more than is needed, to be copied seldom.
void Residence::reserve(BufferId id, uint64_t bytes) {
  std::unique_ptr<DeviceBuffer> &owner = all[static_cast<size_t>(id)];
  if (owner && owner->bytes().size() >= bytes)
    return;
  std::unique_ptr<DeviceBuffer> old = std::move(owner);
  if (id != BufferId::Constants)
    old.reset();
  try {
    owner = driver->allocate(old ? bytes + bytes / 16 : bytes);
  } catch (...) {
    owner = std::move(old);
    throw;
  }
  if (old)
    std::ranges::copy(old->bytes(), owner->bytes().begin());
  if (id == BufferId::Scratch)
    std::ranges::fill(owner->bytes(), kScratchByte);
  if (old || id == BufferId::Scratch)
    owner->syncToDevice(0, owner->bytes().size());
}

Residence::Tenant::Tenant(Residence &home, const bundle::Bundle &bundle, std::vector<Bytes> streams)
    : home(home), code{.xclbin = bundle.read(bundle::kXclbinFile),
                       .streams = std::move(streams),
                       .loadsCores = optionOf<bool>(bundle.manifest(), "reloads_cores"),
                       .isSharing = optionOf<bool>(bundle.manifest(), "shares_context")},
      plans(bundle.manifest().buffers) {
  for (size_t index = 0; index < plans.size(); ++index) {
    const bundle::Buffer &plan = plans[index];
    contents[index] = plan.file.empty() ? Bytes() : bundle.read(plan.file);
    if (contents[index].size() > plan.bytes)
      throw InputError("{}: the bundle is damaged: {} is larger than the {} buffer", bundle.name(),
                       quote(plan.file), bufferName(BufferId(index)));
  }
  constexpr auto kConstants = static_cast<size_t>(BufferId::Constants);
  placeConstants(plans[kConstants], std::move(contents[kConstants]));
}

void Residence::Tenant::leave() {
  for (auto piece : std::exchange(pieces, {}))
    if (--piece->users == 0)
      home.pieces.erase(piece);
  if (home.current == this)
    home.current = nullptr;
}

void Residence::Tenant::placeConstants(const bundle::Buffer &plan, Bytes bytes) try {
  bytes.resize(plan.bytes);
  applyFills(plan, bytes);
  std::vector<uint64_t> starts = plan.pieces.empty() ? std::vector<uint64_t>{0} : plan.pieces;
  auto contentsOf = [&](size_t index) {
    uint64_t end = index + 1 < starts.size() ? starts[index + 1] : bytes.size();
    return std::span(bytes).subspan(starts[index], end - starts[index]);
  };

  std::vector<size_t> fresh;
  for (size_t index = 0; index < starts.size(); ++index) {
    std::span<uint8_t> own = contentsOf(index);
    size_t hash = plan.pieces.empty() ? 0 : std::hash<std::string_view>()(asText(own));
    auto piece = std::ranges::find_if(home.pieces, [&](const Piece &other) {
      return hash != 0 && other.hash == hash &&
             std::ranges::equal(
                 own, home.buffer(BufferId::Constants).bytes().subspan(other.offset, other.bytes));
    });
    if (piece == home.pieces.end()) {
      piece = home.findRoom(own.size());
      fresh.push_back(index);
    }
    ++piece->users;
    pieces.push_back(piece);
  }

  home.reserve(BufferId::Constants, home.pieces.back().offset + home.pieces.back().bytes);
  DeviceBuffer &target = home.buffer(BufferId::Constants);
  for (size_t index : fresh) {
    Piece &piece = *pieces[index];
    std::ranges::copy(contentsOf(index), target.bytes().subspan(piece.offset).begin());
    target.syncToDevice(piece.offset, piece.bytes);
    piece.hash = plan.pieces.empty() ? 0 : std::hash<std::string_view>()(asText(contentsOf(index)));
  }

  if (std::ranges::equal(starts, pieces, {}, {}, [](auto piece) { return piece->offset; }))
    return;
  for (Bytes &encoded : code.streams) {
    xdna::InstructionStream stream = xdna::readInstructionStream(encoded);
    for (xdna::StreamOperation &operation : stream.operations)
      if (auto *patch = std::get_if<xdna::AddressPatch>(&operation);
          patch && patch->buffer == static_cast<uint32_t>(BufferId::Constants)) {
        size_t index = std::ranges::upper_bound(starts, patch->byteOffset) - starts.begin() - 1;
        patch->byteOffset += pieces[index]->offset - starts[index];
      }
    encoded = xdna::writeInstructionStream(stream);
  }
} catch (...) {
  leave();
  throw;
}

void Residence::Tenant::initialize(BufferId id) {
  const bundle::Buffer &plan = plans[static_cast<size_t>(id)];
  const Bytes &start = contents[static_cast<size_t>(id)];
  home.reserve(id, plan.bytes);
  std::span<uint8_t> memory = home.buffer(id).bytes().first(plan.bytes);
  if (id == BufferId::Scratch && start.empty() && plan.fills.empty())
    return;
  std::ranges::copy(start, memory.begin());
  if (id != BufferId::Scratch)
    std::ranges::fill(memory.subspan(start.size()), 0);
  applyFills(plan, memory);
  home.buffer(id).syncToDevice(0, memory.size());
}

void Residence::Tenant::enter() {
  if (home.current == this)
    return;
  home.current = nullptr;
  home.loaded.enter(code);
  for (BufferId id : {BufferId::Inputs, BufferId::Outputs, BufferId::Scratch, BufferId::State})
    initialize(id);
  home.current = this;
}

} // namespace deploy::runtime
