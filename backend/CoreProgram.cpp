// The one program that every core holds, and the scripts that drive it.
#include "backend/CoreProgram.h"

#include "backend/aie2p/Link.h"
#include "backend/aie2p/Schedule.h"
#include "backend/kernels/Interpreter.h"
#include "backend/kernels/map/Family.h"

#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace deploy::backend {

static_assert(aie2p::kStackBytes == kSpillBytes);

static std::unique_ptr<KernelGenerator> generatorFor(Operation *op) {
  using namespace kernel;
  return TypeSwitch<Operation *, std::unique_ptr<KernelGenerator>>(op)
      .Case<ClearOp, MatmulOp, PackOp, TransposeOp>(
          [](auto kernel) { return makeGenerator(kernel); })
      .Default([](auto) { return nullptr; });
}

/// Keeps the kernels' names apart from those of the interpreter's handlers.
static std::string handlerName(Operation *kernel) {
  return "kernel." + SymbolTable::getSymbolName(kernel).str();
}

FailureOr<CoreProgram> CoreProgram::compile(MLIRContext *context, ArrayRef<Operation *> kernels,
                                            function_ref<bool(Operation *)> isWanted,
                                            bool spacesBusStores) {
  Location location = UnknownLoc::get(context);
  OwningOpRef<ModuleOp> module = ModuleOp::create(location);
  OpBuilder builder = OpBuilder::atBlockEnd(module->getBody());
  buildInterpreter(builder, location, spacesBusStores);

  CoreProgram program;
  auto wanted = [&](Operation *op) { return !isWanted || isWanted(op); };
  SmallVector<kernel::MapOp> maps;
  for (Operation *op : kernels) {
    if (auto map = dyn_cast<kernel::MapOp>(op)) {
      maps.push_back(map);
    } else if (wanted(op)) {
      std::unique_ptr<KernelGenerator> generator = generatorFor(op);
      if (!generator)
        return op->emitOpError("is not a kernel");
      if (failed(generator->build(builder, op->getLoc(), handlerName(op))))
        return failure();
      program.kernels[SymbolTable::getSymbolName(op)] = {std::move(generator), handlerName(op)};
    }
  }

  std::optional<std::vector<MapFamily>> families = groupMaps(maps);
  if (!families)
    return failure();
  for (MapFamily &family : *families) {
    if (llvm::none_of(family.members, [&](MapFamily::Member &member) { return wanted(member.op); }))
      continue;
    Operation *first = family.members.front().op;
    std::shared_ptr<KernelGenerator> generator = makeGenerator(family);
    if (failed(generator->build(builder, first->getLoc(), handlerName(first))))
      return failure();
    for (MapFamily::Member &member : family.members)
      program.kernels[member.op.getSymName()] = {generator, handlerName(first), member.parameters};
  }

  std::optional<aie2p::Program> linked = aie2p::compileAndLink(*module);
  if (!linked)
    return failure();
  program.adopt(std::move(*linked));
  return program;
}

void CoreProgram::adopt(aie2p::Program linked) {
  bytes = std::move(linked.code);
  assembly = std::move(linked.listing);
  baseBytes = std::ssize(bytes);
  for (const auto &[name, handler] : linked.handlers)
    addresses[name] = handler.address;
  llvm::StringSet<> counted;
  for (auto &[name, kernel] : kernels) {
    kernel.bytes = linked.handlers.at(kernel.handler).bytes;
    if (counted.insert(kernel.handler).second)
      baseBytes -= kernel.bytes;
  }
}

int64_t CoreProgram::bytesFor(ArrayRef<Operation *> part) const {
  int64_t total = baseBytes;
  llvm::StringSet<> counted;
  for (Operation *op : part)
    if (const Kernel &kernel = kernels.at(SymbolTable::getSymbolName(op));
        counted.insert(kernel.handler).second)
      total += kernel.bytes;
  return total;
}

std::vector<uint32_t> CoreProgram::encode(ArrayRef<kernel::script::Command> page) const {
  return encodeScript(page, addresses,
                      [&](const kernel::script::Run &run, std::vector<uint32_t> &words) {
                        const Kernel &kernel = kernels.at(run.kernel);
                        words.push_back(addresses.at(kernel.handler));
                        kernel.generator->encodeArguments(run.call, words);
                        llvm::append_range(words, kernel.parameters);
                      });
}

std::vector<CoreProgram::DataWord> CoreProgram::initialData(int column) {
  return {{kernel::kColumnAddress, static_cast<uint32_t>(column)}};
}

} // namespace deploy::backend
