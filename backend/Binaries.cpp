// Writes the bytes that the NPU gets, from a module at the stage `steps`.

#include "backend/Binaries.h"

#include "backend/array/Configuration.h"
#include "backend/array/Pages.h"
#include "backend/array/Scalars.h"
#include "backend/array/Streams.h"
#include "midend/Passes.h"
#include "midend/array/Lineage.h"
#include "xdna/formats/Xclbin.h"
#include "xdna/numbers/Bf16.h"

#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;
using namespace deploy;
using namespace deploy::backend;
using kernel::Storage;

namespace {

bundle::ElementType convert(Storage storage) {
  switch (storage) {
  case Storage::BF16:
    return bundle::ElementType::BFloat16;
  case Storage::F32:
    return bundle::ElementType::Float32;
  case Storage::I8:
    return bundle::ElementType::Int8;
  case Storage::U8:
    return bundle::ElementType::UInt8;
  case Storage::I32:
    break;
  }
  return bundle::ElementType::Int32;
}

/// A word of elements that all hold a tensor's border value.
uint32_t borderPattern(tile::TensorOp tensor) {
  Storage storage = tensor.getType().getStorage();
  if (auto integer = dyn_cast<IntegerAttr>(tensor.getBorderAttr()))
    return storage == Storage::I32 ? uint32_t(integer.getInt())
                                   : uint8_t(integer.getInt()) * 0x01010101U;
  float value = cast<FloatAttr>(tensor.getBorderAttr()).getValue().convertToFloat();
  return storage == Storage::F32 ? std::bit_cast<uint32_t>(value)
                                 : xdna::toBf16(xdna::keepFiniteInBf16(value)) * 0x00010001U;
}

void describeTensors(func::FuncOp function, CompiledStep &step, Binaries &binaries) {
  for (auto bind : function.getOps<tile::BindOp>()) {
    auto tensor = bind.getTensor().getDefiningOp<tile::TensorOp>();
    Storage storage = tensor.getType().getStorage();
    bundle::Binding binding{.tensor = {.shape = bind.getShape().vec()},
                            .buffer = static_cast<bundle::BufferId>(tensor.getBuffer()),
                            .offsetBytes =
                                *tensor.getAddress() + bind.getOffset() * elementBytes(storage),
                            .storage = convert(storage),
                            .strides = bind.getStrides().vec()};
    (bind.getResult() ? step.outputs : step.inputs).push_back(binding);
  }
  for (auto tensor : function.getOps<tile::TensorOp>())
    if (tensor.getBorder() && borderPattern(tensor) != 0)
      binaries.buffers[static_cast<int>(tensor.getBuffer())].fills.push_back(
          {*tensor.getAddress(), uint64_t(tensor.getType().getBytes()), borderPattern(tensor)});
}

/// Whether a phase has a script for each row, and its pages lie in the constants buffer.
bool isWhole(array::PhaseOp phase, int64_t constantBytes) {
  auto fits = [&](int64_t page) {
    return page >= (phase.getBoots() ? kernel::kBootPageBytes : 0) &&
           page + int64_t(phase.getPageBytes()) <= constantBytes;
  };
  return llvm::hasNItems(phase.getOps<array::ScriptOp>(), xdna::kCoreRows) &&
         llvm::all_of(phase.getPage().value_or(ArrayRef<int64_t>()), fits);
}

LogicalResult checkSteps(func::FuncOp function, const Binaries &binaries) {
  bool isFirst = true;
  for (Operation &op : function.getOps()) {
    auto phase = dyn_cast<array::PhaseOp>(op);
    if (isa<tile::NestOp>(op) || (phase && !phase.getOps<array::TaskOp>().empty()))
      return op.emitOpError() << "needs --to-" << (phase ? "steps" : "phases") << " first";
    if (phase &&
        (phase.getProgram() >= binaries.programCount ||
         !isWhole(phase, std::ssize(binaries.constants)) ||
         (std::exchange(isFirst, false) && !(phase.getBeginsDispatch() && phase.getPage()))))
      return op.emitOpError(
          "expected a program, four scripts and a page, in a dispatch that has begun");
  }
  return tile::require(function, {.addresses = true});
}

} // namespace

FailureOr<Binaries> backend::writeBinaries(ModuleOp module, ArrayRef<CoreProgram> programs) {
  FailureOr<array::BuffersOp> buffers = array::BuffersOp::of(module);
  if (failed(buffers))
    return failure();
  array::Target target = array::Target::of(module);
  Binaries binaries{.programCount = uint32_t(programs.size()), .costs = target.costs};
  for (const CoreProgram &program : programs)
    binaries.programBytes = std::max<uint32_t>(binaries.programBytes, program.code().size());
  for (auto [buffer, bytes] : zip_equal(binaries.buffers, buffers->getBytes()))
    buffer.bytes = bytes;
  if (auto pieces = (*buffers)->getAttrOfType<DenseI64ArrayAttr>(array::kPiecesAttribute))
    llvm::append_range(binaries.buffers[static_cast<int>(array::Buffer::Constants)].pieces,
                       pieces.asArrayRef());
  ArrayRef<char> weights = cast<DenseResourceElementsAttr>(buffers->getConstants()).getData();
  binaries.constants.resize(std::max<size_t>(
      weights.size(), buffers->getBytes()[static_cast<int>(array::Buffer::Constants)]));
  llvm::copy(weights, binaries.constants.begin());
  xdna::Cdo configuration = configureArray(programs.front());
  if (!target.isConservative)
    llvm::append_range(configuration.commands, startCores().commands);
  binaries.xclbin = writeXclbin(configuration);

  for (auto function : module.getOps<func::FuncOp>()) {
    ScalarValues values = largestValuesIn(function);
    if (failed(checkSteps(function, binaries)) ||
        failed(writePages(function, programs, values, binaries.constants)))
      return failure();
    CompiledStep &step = binaries.steps.emplace_back();
    step.dispatches = writeStreams(function, programs, values);
    step.scalars = findPatches(function, programs, step.dispatches, binaries.constants);
    step.usage = readUsage(function);
    describeTensors(function, step, binaries);
  }
  return binaries;
}

/// The driver keeps the configuration and every stream of an open bundle in one heap.
LogicalResult backend::checkHeap(ModuleOp module, const Binaries &binaries) {
  uint64_t bytes = llvm::alignTo(binaries.xclbin.size(), xdna::kHeapAlignmentBytes), streams = 0;
  for (const CompiledStep &step : binaries.steps)
    for (const Dispatch &dispatch : step.dispatches) {
      bytes += llvm::alignTo(dispatch.stream.size(), xdna::kHeapAlignmentBytes);
      ++streams;
    }
  if (bytes <= xdna::kHeapBytes)
    return success();
  return array::emitRefusal(
      module.getLoc(),
      std::format(
          "the configuration and {} instruction stream{} would take {:.1f} MiB of the driver's "
          "heap, which has {} MiB; compile fewer or smaller shapes, or fewer dispatches",
          streams, streams == 1 ? "" : "s", double(bytes) / (1 << 20), xdna::kHeapBytes >> 20));
}
