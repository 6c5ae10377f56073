// Shares a module's kernels out among as few core programs as will hold them.

#include "backend/array/Programs.h"

#include "backend/aie2p/Dialect.h"
#include "midend/array/Target.h"
#include "midend/tiles/ir/TileOps.h"

using namespace mlir;

namespace deploy::backend {
namespace {

using KernelSet = SetVector<Operation *>;

KernelSet kernelsOf(tile::NestOp nest, SymbolTable &symbols) {
  KernelSet kernels;
  nest.walk([&](Operation *op) {
    if (auto call = dyn_cast<tile::CallOp>(op))
      kernels.insert(symbols.lookup(call.getKernel()));
    if (auto alloc = dyn_cast<tile::AllocOp>(op); alloc && alloc.getZeroed())
      kernels.insert(symbols.lookup(*alloc.getZeroed()));
  });
  return kernels;
}

/// Maps that differ only in their constants share code, so each part is compiled as a part of all.
FailureOr<CoreProgram> compilePart(ModuleOp module, const KernelSet &every, const KernelSet &part) {
  return CoreProgram::compile(
      module.getContext(), every.getArrayRef(),
      [&](Operation *kernel) { return part.contains(kernel); },
      array::Target::of(module).isConservative);
}

class AssignPrograms : public PassWrapper<AssignPrograms, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(AssignPrograms)

  explicit AssignPrograms(std::vector<CoreProgram> *compiled) : compiled(compiled) {}
  AssignPrograms(const AssignPrograms &other) : PassWrapper(other), compiled(other.compiled) {}

  StringRef getArgument() const override { return "tile-assign-programs"; }
  StringRef getDescription() const override {
    return "Shares the kernels out among as few core programs as will hold them";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<aie2p::Aie2pDialect, tile::TileDialect>();
  }
  void runOnOperation() override {
    if (failed(tile::require(getOperation(), {.loops = true})) || failed(assign(getOperation())))
      signalPassFailure();
  }

private:
  LogicalResult assign(ModuleOp module);

  std::vector<CoreProgram> *compiled;
  Option<int64_t> bytes{*this, "bytes", llvm::cl::desc("The size of a core's program memory"),
                        llvm::cl::init(xdna::kProgramMemoryBytes)};
};

LogicalResult AssignPrograms::assign(ModuleOp module) {
  SymbolTable symbols(module);
  SmallVector<tile::NestOp> nests = tile::nestsIn(module);
  KernelSet every;
  for (tile::NestOp nest : nests)
    every.set_union(kernelsOf(nest, symbols));
  FailureOr<CoreProgram> all = compilePart(module, every, every);
  if (failed(all))
    return failure();

  SmallVector<KernelSet> sets(1);
  for (tile::NestOp nest : nests) {
    KernelSet own = kernelsOf(nest, symbols), joined = sets.back();
    if (int64_t needed = all->bytesFor(own.getArrayRef()); needed > bytes)
      return nest.emitOpError() << "needs " << needed << " bytes of code, and a core holds "
                                << bytes.getValue();
    joined.set_union(own);
    if (all->bytesFor(joined.getArrayRef()) <= bytes)
      sets.back() = std::move(joined);
    else
      sets.push_back(std::move(own));
    nest.setProgram(sets.size() - 1);
  }
  for (auto earlier : llvm::make_early_inc_range(module.getOps<array::ProgramOp>()))
    earlier.erase();
  auto builder = OpBuilder::atBlockBegin(module.getBody());
  for (const KernelSet &kernels : sets)
    array::ProgramOp::create(builder, module.getLoc(),
                             builder.getArrayAttr(llvm::map_to_vector(kernels, [](Operation *op) {
                               return Attribute(FlatSymbolRefAttr::get(op));
                             })));
  if (!compiled)
    return success();
  FailureOr<std::vector<CoreProgram>> programs =
      sets.size() == 1 ? std::vector{std::move(*all)} : compilePrograms(module);
  if (succeeded(programs))
    *compiled = std::move(*programs);
  return programs;
}

} // namespace

std::unique_ptr<Pass> createAssignPrograms(std::vector<CoreProgram> *compiled) {
  return std::make_unique<AssignPrograms>(compiled);
}

FailureOr<std::vector<CoreProgram>> compilePrograms(ModuleOp module) {
  SymbolTable symbols(module);
  SmallVector<KernelSet> sets;
  KernelSet every;
  for (auto program : module.getOps<array::ProgramOp>()) {
    KernelSet &kernels = sets.emplace_back();
    for (auto kernel : program.getKernels().getAsRange<FlatSymbolRefAttr>())
      kernels.insert(symbols.lookup(kernel.getAttr()));
    every.set_union(kernels);
  }
  if (sets.empty())
    return module.emitOpError("needs --tile-assign-programs first");
  std::vector<CoreProgram> programs;
  for (const KernelSet &kernels : sets) {
    FailureOr<CoreProgram> program = compilePart(module, every, kernels);
    if (failed(program))
      return failure();
    programs.push_back(std::move(*program));
  }
  return programs;
}

} // namespace deploy::backend
