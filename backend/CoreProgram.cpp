// The program that every core holds, and the scripts that drive it.
#include "backend/CoreProgram.h"

#include "backend/aie2p/Link.h"
#include "backend/aie2p/Schedule.h"
#include "backend/kernels/Interpreter.h"
#include "backend/kernels/map/Family.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;

namespace deploy::backend {

static_assert(aie2p::kStackBytes == kSpillBytes);

static std::unique_ptr<KernelGenerator> generatorFor(Operation *op) {
  using namespace kernel;
  return TypeSwitch<Operation *, std::unique_ptr<KernelGenerator>>(op)
      .Case<ClearOp, CodedMatmulOp, DepthwiseOp, MatmulOp, PackOp, RebaseOp, UnpackOp, TransposeOp>(
          [](auto kernel) { return makeGenerator(kernel); })
      .Default([](auto) { return nullptr; });
}

/// Keeps the kernels' names apart from those of the interpreter's handlers.
constexpr StringLiteral kKernelPrefix = "kernel.";

static std::string handlerName(StringRef kernel) { return (kKernelPrefix + kernel).str(); }

FailureOr<KernelLibrary> KernelLibrary::compile(MLIRContext *context, ArrayRef<Operation *> kernels,
                                                bool spacesBusStores) {
  Location location = UnknownLoc::get(context);
  KernelLibrary library;
  library.module = ModuleOp::create(location);
  OpBuilder builder = OpBuilder::atBlockEnd(library.module->getBody());
  buildInterpreter(builder, location, spacesBusStores);

  CoreProgram &all = library.all;
  SmallVector<kernel::MapOp> maps;
  for (Operation *op : kernels) {
    if (auto map = dyn_cast<kernel::MapOp>(op)) {
      maps.push_back(map);
      continue;
    }
    std::unique_ptr<KernelGenerator> generator = generatorFor(op);
    if (!generator)
      return op->emitOpError("is not a kernel");
    StringRef name = SymbolTable::getSymbolName(op);
    if (failed(generator->build(builder, op->getLoc(), handlerName(name))))
      return failure();
    all.kernels[name] = {std::move(generator), name.str()};
  }

  std::optional<std::vector<MapFamily>> families = groupMaps(maps);
  if (!families)
    return failure();
  for (MapFamily &family : *families) {
    kernel::MapOp first = family.members.front().op;
    std::shared_ptr<KernelGenerator> generator = makeGenerator(family);
    if (failed(generator->build(builder, first.getLoc(), handlerName(first.getSymName()))))
      return failure();
    for (MapFamily::Member &member : family.members)
      all.kernels[member.op.getSymName()] = {generator, first.getSymName().str(),
                                             member.parameters};
  }

  std::optional<aie2p::Program> linked = aie2p::compileAndLink(*library.module);
  if (!linked)
    return failure();
  for (auto &[name, kernel] : all.kernels)
    kernel.bytes = linked->handlers.at(handlerName(kernel.owner)).bytes;
  for (const auto &[name, handler] : linked->handlers) {
    all.addresses[name] = handler.address;
    all.baseBytes += name.starts_with(kKernelPrefix) ? 0 : handler.bytes;
  }
  all.bytes = std::move(linked->code);
  all.assembly = std::move(linked->listing);
  return library;
}

FailureOr<aie2p::Program> KernelLibrary::linkAlone(Placed place) const {
  return aie2p::link(
      module.get().lookupSymbol<aie2p::CodeOp>(handlerName(all.ownerOf(place.kernel))),
      int(place.address));
}

int64_t KernelLibrary::fingerprint(StringRef kernel) const {
  std::vector<int64_t> numbers;
  for (auto bundle : module.get()
                         .lookupSymbol<aie2p::CodeOp>(handlerName(all.ownerOf(kernel)))
                         .getOps<aie2p::BundleOp>()) {
    numbers.push_back(std::ssize(bundle.getInstructions()));
    for (auto instruction : bundle.getInstructions().getAsRange<aie2p::InstructionAttr>()) {
      numbers.push_back(int64_t(instruction.getInstruction().form->opcode));
      llvm::append_range(numbers, instruction.getInstruction().values);
    }
  }
  return int64_t(llvm::xxh3_64bits(
      {reinterpret_cast<const uint8_t *>(numbers.data()), numbers.size() * sizeof(int64_t)}));
}

FailureOr<CoreProgram> KernelLibrary::link(ArrayRef<StringRef> kernels, ArrayRef<Placed> overlays,
                                           ArrayRef<Placed> placed) const {
  llvm::StringSet<> wanted;
  for (StringRef kernel : kernels)
    wanted.insert(handlerName(all.ownerOf(kernel)));
  SmallVector<aie2p::CodeOp> handlers(module.get().getOps<aie2p::CodeOp>());
  llvm::erase_if(handlers, [&](aie2p::CodeOp code) {
    return code.getSymName().starts_with(kKernelPrefix) && !wanted.contains(code.getSymName());
  });
  if (overlays.empty() && handlers.size() == all.addresses.size())
    return all;
  std::optional<aie2p::Program> linked = aie2p::link(handlers);
  if (!linked)
    return failure();
  CoreProgram program = all;
  program.addresses.clear();
  for (const auto &[name, handler] : linked->handlers)
    program.addresses[name] = handler.address;
  program.bytes = std::move(linked->code);
  program.assembly = std::move(linked->listing);

  for (auto [kernel, address] : placed) {
    if (linked = linkAlone({kernel, address}); !linked)
      return failure();
    program.bytes.resize(std::max(program.bytes.size(), linked->code.size()));
    std::copy(linked->code.begin() + address, linked->code.end(), program.bytes.begin() + address);
    program.addresses[handlerName(all.ownerOf(kernel))] = address;
    program.places[address] = std::ssize(linked->code);
    program.assembly += linked->listing;
  }
  for (auto [kernel, address] : overlays) {
    auto [entry, isNew] = program.overlays.try_emplace({kernel.str(), address});
    if (!isNew)
      continue;
    if (linked = linkAlone({kernel, address}); !linked)
      return failure();
    entry->second.assign(linked->code.begin() + address, linked->code.end());
    program.assembly += linked->listing;
  }
  return program;
}

FailureOr<CoreProgram> CoreProgram::compile(MLIRContext *context, ArrayRef<Operation *> kernels) {
  FailureOr<KernelLibrary> library = KernelLibrary::compile(context, kernels);
  return failed(library) ? FailureOr<CoreProgram>() : library->whole();
}

std::vector<std::pair<int64_t, int64_t>> CoreProgram::extents() const {
  std::vector<std::pair<int64_t, int64_t>> runs = {
      {0, places.empty() ? std::ssize(bytes) : baseBytes}};
  for (auto [first, end] : places)
    if (runs.back().second == first)
      runs.back().second = end;
    else
      runs.emplace_back(first, end);
  return runs;
}

std::vector<uint32_t> CoreProgram::encode(ArrayRef<kernel::script::Command> page) const {
  return encodeScript(
      page, addresses, [&](const kernel::script::Run &run, std::vector<uint32_t> &words) {
        const Kernel &kernel = kernels.at(run.kernel);
        [[maybe_unused]] const auto first = std::ssize(words);
        words.push_back(run.overlay ? *run.overlay : addresses.at(handlerName(kernel.owner)));
        kernel.generator->encodeArguments(run.call, words);
        llvm::append_range(words, kernel.parameters);
        assert((std::ssize(words) - first) * xdna::kWordBytes <=
                   kernel::script::runBytes(std::ssize(run.call.operands)) &&
               "pages are planned by this bound");
      });
}

std::vector<CoreProgram::DataWord> CoreProgram::initialData(int column) {
  return {{kernel::kColumnAddress, static_cast<uint32_t>(column)}};
}

} // namespace deploy::backend
