// Works out what each stream of the fabric carries for a layer.

#include "midend/schedule/Streams.h"

#include "midend/tiling/CostModel.h"
#include "midend/tiling/MemoryTile.h"

using namespace mlir;
using namespace deploy;
using namespace deploy::array;
using xdna::kWordBytes;

Move StreamBuilder::tensorMove(const Slot &slot, ArrayRef<int64_t> origin) const {
  auto tensor = slot.view.source.getDefiningOp<TensorOp>();
  Move move{tensor.getBuffer(), TileTraffic(slot, layer.tiling.tile).inDram(origin),
            slot.isLoaded() && slot.view.source == fresh};
  move.sweep.offset += int64_t(*tensor.getAddress()) / kWordBytes;
  return move;
}

bool StreamBuilder::isReplayed(InputStream &stream, const Transfer &transfer,
                               Shape &lastPass) const {
  if (stream.passes == 1)
    return false;
  Shape pass = transfer.step;
  for (int64_t dim : toDims(layer.plan.roles.streamed))
    pass[dim] = 0;
  if (std::exchange(lastPass, pass) != pass)
    stream.passPositions.push_back(transfer.position);
  return any_of(toDims(layer.repeatingDims()), [&](int64_t dim) { return pass[dim] > 0; });
}

void StreamBuilder::fill(InputStream &stream) {
  bool isColumn = stream.port == Port::Column;
  if (isColumn && layer.tiling.resident) {
    stream.panelWords = memoryTileNeeds(layer).columnBytes / kWordBytes;
    stream.passes = layer.stepsOf(layer.repeatingDims());
  }
  std::vector<uint8_t> packed;
  std::map<std::pair<int, Shape>, int64_t> packedAt;
  auto constantMove = [&](int index, Shape origin) {
    const Slot &slot = layer.plan.slots[index];
    for (int64_t dim : toDims(layer.plan.allDims() & ~slot.dims))
      origin[dim] = 0;
    auto [entry, isNew] = packedAt.try_emplace({index, origin}, std::ssize(packed));
    if (isNew)
      appendConstantTile(packed, slot, layer.tiling.tile, origin);
    return Move{Buffer::Constants,
                Sweep::linear(entry->second / kWordBytes, streamWordsOf(slot, layer.tiling.tile))};
  };

  size_t first = stream.moves.size();
  Shape lastPass;
  for (const Transfer &transfer : schedule.on(stream.port)) {
    if (isReplayed(stream, transfer, lastPass))
      continue;
    const Slot &slot = layer.plan.slots[transfer.slot];
    for (int64_t slice : seq(layer.slicesOf(slot))) {
      Shape origin = isColumn ? layer.origin(transfer.step, slice, stream.index)
                              : layer.origin(transfer.step, stream.index, 0);
      stream.moves.push_back(slot.kind == Slot::Kind::Constant ? constantMove(transfer.slot, origin)
                                                               : tensorMove(slot, origin));
      stream.positions.push_back(transfer.position);
    }
  }
  if (packed.empty())
    return;
  int64_t base = constants.add(packed) / kWordBytes;
  for (Move &move : drop_begin(stream.moves, first))
    if (move.buffer == Buffer::Constants)
      move.sweep.offset += base;
}

OutputStream StreamBuilder::output(int column) const {
  const Slot &slot = layer.plan.slots[layer.plan.result];
  TileTraffic traffic(slot, layer.tiling.tile);
  OutputStream stream{column, layer.tiling.rows, traffic.streamWords()};
  stream.interleaves = interleavesResults(layer);
  for (const Transfer &transfer : schedule.on(Port::Output)) {
    stream.positions.push_back(transfer.position);
    for (int64_t row : seq(layer.tiling.rows)) {
      Shape origin = layer.origin(transfer.step, row, column);
      stream.results.push_back({traffic.keptWords(origin), tensorMove(slot, origin)});
    }
  }
  return stream;
}
