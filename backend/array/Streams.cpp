// Writes the instruction streams of a sequenced function.

#include "backend/array/Streams.h"

#include "backend/array/Configuration.h"
#include "midend/array/ArrayOps.h"
#include "xdna/array/Costs.h"
#include "xdna/array/Switch.h"
#include "xdna/formats/InstructionStream.h"

using namespace mlir;
using namespace deploy;
using namespace deploy::array;
using xdna::arrayAddress;
using xdna::kCosts;
using xdna::kWordBytes;
using xdna::TileKind;

namespace {

class StreamWriter {
public:
  explicit StreamWriter(ArrayRef<backend::CoreProgram> programs) : programs(programs) {}

  void write(PhaseOp phase);
  backend::Dispatch finish() { return {writeInstructionStream(stream), std::move(layers)}; }

private:
  void write(SetDescriptorOp op);
  void write(PushOp op);
  void write(AwaitTokenOp op);
  void write(AwaitQueueOp op);
  void write(FinishedOp);
  void write(LoadProgramOp op);

  ArrayRef<backend::CoreProgram> programs;
  xdna::InstructionStream stream;
  std::vector<bundle::Layer> layers;
  size_t finishedLayers = 0;
  DenseSet<Attribute> tokenSources;
};

void StreamWriter::write(SetDescriptorOp op) {
  xdna::TileId tile = op.getChannel().tile();
  auto id = int(op.getId());
  std::vector<uint32_t> words =
      encode(tile.kind(), op.getDescriptor().toHardware(tile.kind(), op.getNext()));
  uint32_t address = arrayAddress(tile, descriptorOffset(tile.kind(), id));

  // The words that change go one by one or, with those between them, as a block.
  uint64_t changed = op.getChanged();
  int first = std::countr_zero(changed), end = std::bit_width(changed);
  if (tile.kind() != TileKind::Shim &&
      std::popcount(changed) * kCosts.operationMicroseconds <=
          std::max(kCosts.operationMicroseconds, (end - first) * kCosts.blockWordMicroseconds)) {
    for (int word : seq(first, end))
      if ((changed >> word & 1) != 0)
        stream.add({address + word * kWordBytes, words[word]});
  } else {
    stream.operations.emplace_back(xdna::BlockWrite{address + first * kWordBytes,
                                                    {words.begin() + first, words.begin() + end}});
  }
  if (std::optional<Buffer> buffer = op.getDescriptor().getBuffer())
    stream.operations.emplace_back(
        xdna::AddressPatch{arrayAddress(tile, xdna::shimAddressOffset(id)), uint32_t(*buffer),
                           uint64_t(op.getDescriptor().getAddress())});
}

void StreamWriter::write(PushOp op) {
  xdna::TileId tile = op.getChannel().tile();
  xdna::Channel channel = op.getChannel().channel();
  if (op.getToken() && tokenSources.insert(op.getChannel()).second)
    stream.add(tokenController(tile.column, channel));
  stream.add(
      {arrayAddress(tile, channelQueueOffset(tile.kind(), channel)),
       encode(tile.kind(), xdna::Task{int(op.getId()), uint32_t(op.getRuns()), op.getToken()})});
}

void StreamWriter::write(AwaitTokenOp op) {
  stream.operations.emplace_back(
      xdna::WaitToken{op.getChannel().tile(), op.getChannel().channel()});
}

void StreamWriter::write(AwaitQueueOp op) {
  // One task may be running, so fewer than `left` may wait: the count's higher bits are clear.
  auto left = uint32_t(op.getLeft());
  uint32_t mask = left == 0
                      ? xdna::kStatusBusyMask
                      : xdna::kStatusQueueSizeMask & ~((left - 1) << xdna::kStatusQueueSizeShift);
  xdna::TileId tile = op.getChannel().tile();
  stream.operations.emplace_back(xdna::MaskPoll{
      arrayAddress(tile, channelStatusOffset(tile.kind(), op.getChannel().channel())), 0, mask});
}

/// A layer has the operations from the end of the layer before it to its own. They are what the
/// command processor does while it runs, which includes setting up the next one.
void StreamWriter::write(FinishedOp) {
  bundle::Layer &layer = layers[finishedLayers];
  if (finishedLayers++ > 0) {
    const bundle::Layer &before = layers[finishedLayers - 2];
    layer.firstOperation = before.firstOperation + before.operationCount;
  }
  layer.operationCount = stream.operations.size() - layer.firstOperation;
}

void StreamWriter::write(LoadProgramOp op) {
  size_t words = programs[op.getProgram()].code().size() / kWordBytes;
  layers.back().estimateUs +=
      double(words) * xdna::kColumns * xdna::kCoreRows * kCosts.blockWordMicroseconds;
  for (const xdna::CdoCommand &command : backend::reloadCores(programs[op.getProgram()]).commands)
    std::visit([&](const auto &operation) { stream.operations.emplace_back(operation); }, command);
}

void StreamWriter::write(PhaseOp phase) {
  bundle::Layer &layer = layers.emplace_back();
  layer.estimateUs = kCosts.toMicroseconds(double(phase.getCycles()));
  phase.getLoc()->walk([&](Location location) {
    if (auto node = dyn_cast<NameLoc>(location); node && !is_contained(layer.nodes, node.getName()))
      layer.nodes.push_back(node.getName().str());
    return WalkResult::advance();
  });
  layer.name = layer.nodes.empty() ? "copy" : layer.nodes.front();

  for (Operation &op : *phase.getBody())
    TypeSwitch<Operation *>(&op)
        .Case<SetDescriptorOp, PushOp, AwaitTokenOp, AwaitQueueOp, FinishedOp, LoadProgramOp>(
            [&](auto step) { write(step); });
}

} // namespace

std::vector<backend::Dispatch> backend::writeStreams(func::FuncOp function,
                                                     ArrayRef<CoreProgram> programs) {
  std::vector<StreamWriter> writers;
  for (PhaseOp phase : function.getOps<PhaseOp>()) {
    if (phase.getBeginsDispatch())
      writers.emplace_back(programs);
    writers.back().write(phase);
  }
  std::vector<Dispatch> dispatches;
  dispatches.reserve(writers.size());
  for (StreamWriter &writer : writers)
    dispatches.push_back(writer.finish());
  return dispatches;
}
