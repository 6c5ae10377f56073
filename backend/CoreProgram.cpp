// The one program that every core holds, and the scripts that drive it.
#include "backend/CoreProgram.h"

#include "backend/aie2p/Link.h"
#include "backend/aie2p/Schedule.h"
#include "backend/kernels/Interpreter.h"

using namespace mlir;

namespace deploy::backend {

static_assert(aie2p::kStackBytes == kSpillBytes);

static std::unique_ptr<KernelGenerator> generatorFor(Operation *op) {
  using namespace kernel;
  return TypeSwitch<Operation *, std::unique_ptr<KernelGenerator>>(op)
      .Case<ClearOp, MapOp, MatmulOp, PackOp, TransposeOp>(
          [](auto kernel) { return makeGenerator(kernel); })
      .Default([](auto) { return nullptr; });
}

/// Keeps the kernels' names apart from those of the interpreter's handlers.
static std::string handlerName(StringRef kernel) { return ("kernel." + kernel).str(); }

FailureOr<CoreProgram> CoreProgram::compile(MLIRContext *context, ArrayRef<Operation *> kernels) {
  Location location = UnknownLoc::get(context);
  OwningOpRef<ModuleOp> module = ModuleOp::create(location);
  OpBuilder builder = OpBuilder::atBlockEnd(module->getBody());
  buildInterpreter(builder, location);

  CoreProgram program;
  for (Operation *op : kernels) {
    std::unique_ptr<KernelGenerator> generator = generatorFor(op);
    if (!generator)
      return op->emitOpError("is not a kernel");
    StringRef name = SymbolTable::getSymbolName(op);
    if (failed(generator->build(builder, op->getLoc(), handlerName(name))))
      return failure();
    program.kernels[name].generator = std::move(generator);
  }

  std::optional<aie2p::Program> linked = aie2p::compileAndLink(*module);
  if (!linked)
    return failure();
  program.bytes = std::move(linked->code);
  program.assembly = std::move(linked->listing);
  for (const auto &[name, handler] : linked->handlers)
    program.addresses[name] = handler.address;
  for (auto &[name, kernel] : program.kernels)
    kernel.bytes = linked->handlers.at(handlerName(name)).bytes;
  return program;
}

bool CoreProgram::fitsInCore() const { return bytes.size() <= xdna::kProgramMemoryBytes; }

int64_t CoreProgram::interpreterBytes() const {
  int64_t rest = std::ssize(bytes);
  for (const auto &[name, kernel] : kernels)
    rest -= kernel.bytes;
  return rest;
}

std::vector<uint32_t> CoreProgram::encode(ArrayRef<kernel::script::Command> page) const {
  return encodeScript(page, addresses,
                      [&](const kernel::script::Run &run, std::vector<uint32_t> &words) {
                        words.push_back(addresses.at(handlerName(run.kernel)));
                        kernels.at(run.kernel).generator->encodeArguments(run.call, words);
                      });
}

std::vector<CoreProgram::DataWord> CoreProgram::initialData(int column) {
  return {{kernel::kColumnAddress, static_cast<uint32_t>(column)}};
}

} // namespace deploy::backend
