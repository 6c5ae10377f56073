// Writes the instruction streams of a sequenced function.

#include "backend/array/Streams.h"

#include "backend/array/Configuration.h"
#include "midend/array/ArrayOps.h"
#include "midend/array/Target.h"
#include "xdna/array/Switch.h"
#include "xdna/formats/InstructionStream.h"

using namespace mlir;
using namespace deploy;
using namespace deploy::array;
using xdna::arrayAddress;
using xdna::kWordBytes;
using xdna::TileKind;

namespace {

class StreamWriter {
public:
  StreamWriter(ArrayRef<backend::CoreProgram> programs, const Target &target,
               const backend::ScalarValues &values)
      : programs(programs), values(values), costs(target.costs) {
    // The published tests of the processor bus enable it from the stream.
    if (target.isConservative)
      write(backend::startCores());
  }

  void write(PhaseOp phase);
  backend::Dispatch finish() { return {writeInstructionStream(stream), std::move(layers)}; }

private:
  void write(SetDescriptorOp op);
  void write(PushOp op);
  void write(AwaitTokenOp op);
  void write(AwaitQueueOp op);
  void write(AwaitLockOp op);
  void write(FinishedOp);
  void write(LoadProgramOp op);
  void write(LoadOverlayOp op);
  void write(const xdna::Cdo &commands);
  void changeCode(const xdna::Cdo &commands);
  int64_t valueOf(ScalarTermAttr term) const {
    return term ? term.getScale() * values.lookup(term.getName()) : 0;
  }

  ArrayRef<backend::CoreProgram> programs;
  const backend::ScalarValues &values;
  xdna::Costs costs;
  xdna::InstructionStream stream;
  std::vector<bundle::Layer> layers;
  size_t finishedLayers = 0;
  /// Whether the last layer, which has not begun, has a change of code before it.
  bool hasChangedCode = false;
  DenseSet<Attribute> tokenSources;
};

void StreamWriter::write(SetDescriptorOp op) {
  xdna::TileId tile = op.getChannel().tile();
  auto id = int(op.getId());
  xdna::Descriptor descriptor = op.getDescriptor().toHardware(tile.kind(), op.getNext());
  descriptor.address += valueOf(op.getDescriptor().getShift());
  if (ScalarTermAttr length = op.getDescriptor().getLength())
    descriptor.lengthWords = valueOf(length);
  std::vector<uint32_t> words = encode(tile.kind(), descriptor);
  uint32_t address = arrayAddress(tile, descriptorOffset(tile.kind(), id));

  // The words that change go one by one or, with those between them, as a block.
  uint64_t changed = op.getChanged();
  int first = std::countr_zero(changed), end = std::bit_width(changed);
  if (tile.kind() != TileKind::Shim && std::popcount(changed) * costs.writeMicroseconds <=
                                           costs.blockWriteMicroseconds(end - first)) {
    for (int word : seq(first, end))
      if ((changed >> word & 1) != 0)
        stream.add({address + word * kWordBytes, words[word]});
  } else {
    stream.operations.emplace_back(xdna::BlockWrite{address + first * kWordBytes,
                                                    {words.begin() + first, words.begin() + end}});
  }
  if (std::optional<Buffer> buffer = op.getDescriptor().getBuffer())
    stream.operations.emplace_back(xdna::AddressPatch{
        arrayAddress(tile, xdna::shimAddressOffset(id)), uint32_t(*buffer), descriptor.address});
}

void StreamWriter::write(PushOp op) {
  xdna::TileId tile = op.getChannel().tile();
  xdna::Channel channel = op.getChannel().channel();
  if (op.getToken() && tokenSources.insert(op.getChannel()).second)
    stream.add(tokenController(tile.column, channel));
  auto runs = uint32_t(op.getCount() ? valueOf(op.getCountAttr()) : op.getRuns());
  stream.add({arrayAddress(tile, channelQueueOffset(tile.kind(), channel)),
              encode(tile.kind(), xdna::Task{int(op.getId()), runs, op.getToken()})});
}

void StreamWriter::write(AwaitTokenOp op) {
  stream.operations.emplace_back(
      xdna::WaitToken{op.getChannel().tile(), op.getChannel().channel()});
}

void StreamWriter::write(AwaitQueueOp op) {
  uint32_t mask = xdna::statusMaskFor(op.getLeft());
  xdna::TileId tile = op.getChannel().tile();
  stream.operations.emplace_back(xdna::MaskPoll{
      arrayAddress(tile, channelStatusOffset(tile.kind(), op.getChannel().channel())), 0, mask});
}

/// Reading a lock's request gives 1 if it was granted.
void StreamWriter::write(AwaitLockOp op) {
  uint32_t request =
      lockRequestOffset(TileKind::Memory, int(op.getLock()), /*acquire=*/true, -int(op.getCount()));
  stream.operations.emplace_back(
      xdna::MaskPoll{arrayAddress(xdna::memoryTile(int(op.getColumn())), request), 1, 1});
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

void StreamWriter::write(const xdna::Cdo &commands) {
  for (const xdna::CdoCommand &command : commands.commands)
    std::visit([&](const auto &operation) { stream.operations.emplace_back(operation); }, command);
}

/// Nothing runs meanwhile, so this counts as a layer of its own.
void StreamWriter::changeCode(const xdna::Cdo &commands) {
  if (std::exchange(hasChangedCode, true))
    --finishedLayers;
  else
    layers.insert(layers.end() - 1, {.name = "change of program"});
  size_t first = stream.operations.size();
  write(commands);
  for (const xdna::StreamOperation &operation : drop_begin(stream.operations, first)) {
    layers.end()[-2].estimateUs += microsecondsOf(operation, costs);
    layers.end()[-2].slowEstimateUs += microsecondsOf(operation, xdna::kSlowCosts);
  }
  write(FinishedOp());
}

void StreamWriter::write(LoadProgramOp op) {
  changeCode(backend::loadCores(programs[op.getProgram()]));
  changeCode(backend::startCores());
}

void StreamWriter::write(LoadOverlayOp op) {
  OverlayAttr overlay = op.getOverlay();
  const backend::CoreProgram &program = programs[op->getParentOfType<PhaseOp>().getProgram()];
  changeCode(
      backend::loadOverlay(program.overlay(overlay.getKernel().getValue(), overlay.getAddress()),
                           overlay.getAddress(), op.getCores()));
}

void StreamWriter::write(PhaseOp phase) {
  hasChangedCode = false;
  bundle::Layer &layer = layers.emplace_back();
  layer.estimateUs = costs.toMicroseconds(double(phase.getCycles()));
  layer.slowEstimateUs = xdna::kSlowCosts.toMicroseconds(double(phase.getSlowCycles()));
  if (WorkAttr work = phase.getWorkAttr())
    for (Attribute node : work.getNodes())
      if (auto name = dyn_cast<StringAttr>(node))
        layer.nodes.push_back(name.str());
  layer.name = layer.nodes.empty() ? "copy" : layer.nodes.front();

  for (Operation &op : *phase.getBody())
    TypeSwitch<Operation *>(&op)
        .Case<SetDescriptorOp, PushOp, AwaitTokenOp, AwaitQueueOp, AwaitLockOp, FinishedOp,
              LoadProgramOp, LoadOverlayOp>([&](auto step) { write(step); });
}

} // namespace

std::vector<backend::Dispatch> backend::writeStreams(func::FuncOp function,
                                                     ArrayRef<CoreProgram> programs,
                                                     const ScalarValues &values) {
  std::vector<StreamWriter> writers;
  for (PhaseOp phase : function.getOps<PhaseOp>()) {
    if (phase.getBeginsDispatch())
      writers.emplace_back(programs, Target::of(function), values);
    writers.back().write(phase);
  }
  std::vector<Dispatch> dispatches;
  dispatches.reserve(writers.size());
  for (StreamWriter &writer : writers)
    dispatches.push_back(writer.finish());
  return dispatches;
}
