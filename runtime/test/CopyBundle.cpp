// One shim's DMA, looped back through its memory tile's switch.
#include "runtime/test/CopyBundle.h"

#include "xdna/array/Descriptor.h"
#include "xdna/array/Switch.h"
#include "xdna/formats/InstructionStream.h"
#include "xdna/formats/Xclbin.h"

#include <numeric>

namespace deploy::runtime::test {
namespace {

using namespace xdna;
using bundle::BufferId;

constexpr TileId kShim = shimTile(0);
constexpr uint32_t kTensorBytes = 48, kWeightBytes = 16;
constexpr uint32_t kPreviousOffset = 64, kWeightsOffset = 128;

std::vector<uint8_t> loopbackXclbin() {
  constexpr Port kNorth = {PortKind::North, 0}, kSouth = {PortKind::South, 0};
  Cdo cdo;
  cdo.add(circuitConnection(kShim, dmaPort(TileKind::Shim, mm2s(0)), kNorth));
  cdo.add(circuitConnection(memoryTile(0), kSouth, kSouth));
  cdo.add(circuitConnection(kShim, kNorth, dmaPort(TileKind::Shim, s2mm(0))));
  cdo.add(shimDmaConnection(0, mm2s(0)));
  cdo.add(shimDmaConnection(0, s2mm(0)));
  cdo.add(tokenRoute(0));
  return writeXclbin(cdo);
}

void addTransfer(InstructionStream &stream, Channel channel, BufferId buffer, uint32_t offset,
                 uint32_t bytes) {
  int descriptor = channel == s2mm(0);
  stream.operations.emplace_back(
      BlockWrite{arrayAddress(kShim, descriptorOffset(TileKind::Shim, descriptor)),
                 encode(TileKind::Shim, Descriptor{.lengthWords = bytes / kWordBytes})});
  stream.operations.emplace_back(
      AddressPatch{arrayAddress(kShim, shimAddressOffset(descriptor)), uint32_t(buffer), offset});
  stream.operations.emplace_back(
      Write{arrayAddress(kShim, channelQueueOffset(TileKind::Shim, channel)),
            encode(TileKind::Shim, Task{descriptor, 1, channel == s2mm(0)})});
}

void addCopy(InstructionStream &stream, BufferId from, BufferId to, uint32_t offset,
             uint32_t bytes) {
  addTransfer(stream, mm2s(0), from, 0, bytes);
  addTransfer(stream, s2mm(0), to, offset, bytes);
  stream.operations.emplace_back(WaitToken{kShim, s2mm(0)});
}

bundle::Variant makeVariant(int64_t rows, const bundle::Stream &stream) {
  auto bind = [&](const char *name, BufferId buffer, uint64_t offset) {
    return bundle::Binding{
        {name, ElementType::Float32, {rows, 5}}, buffer, offset, ElementType::BFloat16, {8, 1}};
  };
  bundle::NpuStep step = {.streams = {stream},
                          .inputs = {bind("x", BufferId::Inputs, 0)},
                          .outputs = {bind("y", BufferId::Outputs, 0),
                                      bind("previous", BufferId::Outputs, kPreviousOffset),
                                      {{"weights", ElementType::Int32, {4}},
                                       BufferId::Outputs,
                                       kWeightsOffset,
                                       ElementType::Int32,
                                       {1}}}};
  return {.dims = {{"rows", rows}},
          .inputs = {step.inputs[0].tensor},
          .outputs = {step.outputs[0].tensor, step.outputs[1].tensor, step.outputs[2].tensor},
          .steps = {step}};
}

} // namespace

CopyBundle::CopyBundle() {
  InstructionStream code;
  code.add(tokenController(0, s2mm(0)));
  addCopy(code, BufferId::State, BufferId::Outputs, kPreviousOffset, kTensorBytes);
  addCopy(code, BufferId::Inputs, BufferId::State, 0, kTensorBytes);
  addCopy(code, BufferId::Inputs, BufferId::Outputs, 0, kTensorBytes);
  auto firstOfWeights = static_cast<uint32_t>(code.operations.size());
  addCopy(code, BufferId::Constants, BufferId::Outputs, kWeightsOffset, kWeightBytes);
  bundle::Stream stream = {"stream.bin",
                           {{"copy", {"CopyNode"}, 0, firstOfWeights},
                            {"weights",
                             {"WeightsNode"},
                             firstOfWeights,
                             uint32_t(code.operations.size()) - firstOfWeights}}};

  files = {{bundle::kXclbinFile, loopbackXclbin()},
           {stream.file, writeInstructionStream(code)},
           {"constants.bin", {1, 0, 0, 0, 2, 0, 0, 0, 3, 0, 0, 0, 4, 0, 0, 0}}};
  constexpr uint32_t kTwoBf16Ones = 0x3F803F80;
  manifest.buffer(BufferId::Inputs) = {kTensorBytes};
  manifest.buffer(BufferId::Outputs) = {kWeightsOffset + kWeightBytes};
  manifest.buffer(BufferId::Constants) = {kWeightBytes, "constants.bin"};
  manifest.buffer(BufferId::State) = {kTensorBytes, "", {{0, kTensorBytes, kTwoBf16Ones}}};
  manifest.variants = {makeVariant(3, stream), makeVariant(2, stream)};
}

std::filesystem::path CopyBundle::write() {
  bundle::writeBundle(folder.path() / "copy.npu", manifest, files);
  return folder.path() / "copy.npu";
}

TensorMap countingInputs(float first, int64_t rows) {
  std::vector<float> values(rows * 5);
  std::iota(values.begin(), values.end(), first);
  return {{"x", Tensor::of({rows, 5}, values)}};
}

std::vector<float> floatsOf(const Tensor &tensor) {
  std::span values = tensor.values<float>();
  return {values.begin(), values.end()};
}

const Device &sharedDevice() {
  static const Device device = Device::open();
  return device;
}

} // namespace deploy::runtime::test
