// Shares a module's kernels out among as few core programs as will hold them.

#include "backend/array/Programs.h"

#include "midend/array/ArrayOps.h"
#include "midend/array/Target.h"

using namespace mlir;
using namespace deploy;
using namespace deploy::backend;

namespace {

using KernelSet = SetVector<Operation *>;

KernelSet kernelsOf(array::LayerOp layer, SymbolTable &symbols) {
  KernelSet kernels;
  for (Attribute kernel : layer.getKernelsAttr())
    if (auto symbol = dyn_cast<FlatSymbolRefAttr>(kernel))
      kernels.insert(symbols.lookup(symbol.getAttr()));
  return kernels;
}

} // namespace

FailureOr<std::vector<CoreProgram>> backend::buildPrograms(ModuleOp module) {
  SymbolTable symbols(module);
  SmallVector<array::LayerOp> layers;
  KernelSet every;
  module.walk([&](array::LayerOp layer) {
    layers.push_back(layer);
    every.set_union(kernelsOf(layer, symbols));
  });
  bool isConservative = array::Target::of(module).isConservative;
  FailureOr<CoreProgram> all =
      CoreProgram::compile(module.getContext(), every.getArrayRef(), nullptr, isConservative);
  if (failed(all))
    return failure();
  if (all->fitsInCore())
    return std::vector{std::move(*all)};

  SmallVector<KernelSet> sets(1);
  for (array::LayerOp layer : layers) {
    KernelSet own = kernelsOf(layer, symbols), joined = sets.back();
    if (int64_t bytes = all->bytesFor(own.getArrayRef()); bytes > xdna::kProgramMemoryBytes)
      return layer.emitOpError() << "needs " << bytes << " bytes of code, and a core holds "
                                 << xdna::kProgramMemoryBytes;
    joined.set_union(own);
    if (all->bytesFor(joined.getArrayRef()) <= xdna::kProgramMemoryBytes)
      sets.back() = std::move(joined);
    else
      sets.push_back(std::move(own));
    layer.setProgram(sets.size() - 1);
  }

  std::vector<CoreProgram> programs;
  for (const KernelSet &kernels : sets) {
    FailureOr<CoreProgram> program = CoreProgram::compile(
        module.getContext(), every.getArrayRef(),
        [&](Operation *kernel) { return kernels.contains(kernel); }, isConservative);
    if (failed(program))
      return failure();
    programs.push_back(std::move(*program));
  }
  return programs;
}
