// Widens more tensors where the kernels for a mix of bf16 and f32 would cost more, as overlays.

#include "midend/precision/ProgramFit.h"

#include "midend/array/Fabric.h"
#include "midend/array/Target.h"
#include "midend/kernel/MapCost.h"
#include "midend/layers/Attention.h"
#include "midend/precision/Remedies.h"
#include "midend/tiles/Selection.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace deploy::array;

namespace deploy::precision {
namespace {

constexpr int64_t kInterpreterBytes = 816;

int64_t likelyBytes(Operation *op) {
  return TypeSwitch<Operation *, int64_t>(op)
      .Case([](kernel::MapOp map) { return kernel::likelyMapBytes(map); })
      .Case([](kernel::RebaseOp) { return 1400; })
      .Case<kernel::MatmulOp, kernel::CodedMatmulOp>([](auto) { return 880; })
      .Case<kernel::ClearOp, kernel::TransposeOp>([](auto) { return 224; })
      .Default([](Operation *) { return 450; });
}

/// Maps that differ only in their constants share their code.
std::string familyOf(Operation *kernel) {
  SymbolTable::setSymbolName(kernel, "family");
  kernel->walk([](arith::ConstantOp constant) {
    constant.setValueAttr(Builder(constant).getZeroAttr(constant.getType()));
  });
  std::string text;
  llvm::raw_string_ostream stream(text);
  kernel->print(stream, OpPrintingFlags().assumeVerified().useLocalScope());
  return text;
}

class ProgramEstimate {
public:
  int64_t bytesFor(ModuleOp model) {
    std::map<std::string, int64_t> all;
    for (func::FuncOp function : model.getOps<func::FuncOp>()) {
      DenseSet<Operation *> fused;
      SmallVector<LayerOp> layers = to_vector(function.getOps<LayerOp>());
      for (LayerOp layer : reverse(layers)) {
        if (fused.contains(layer))
          continue;
        std::optional<AttentionLayers> parts = AttentionLayers::endingIn(layer);
        OwningOpRef<LayerOp> attention = parts ? parts->join() : nullptr;
        if (attention)
          fused.insert_range(parts->layers());
        auto [entry, isNew] = known.try_emplace(signatureOf(attention ? *attention : layer));
        if (isNew)
          entry->second = kernelsOf(attention ? *attention : layer);
        all.insert(entry->second.begin(), entry->second.end());
      }
    }
    int64_t bytes = kInterpreterBytes;
    for (int64_t own : llvm::make_second_range(all))
      bytes += own;
    return bytes;
  }

private:
  /// The bytes of each family.
  using Kernels = std::map<std::string, int64_t>;

  static Kernels kernelsOf(LayerOp layer) {
    OwningOpRef<ModuleOp> scratch = ModuleOp::create(layer.getLoc());
    tile::KernelTable table(*scratch);
    auto builder = OpBuilder::atBlockEnd(scratch->getBody());
    IRMapping tensors;
    for (Operation *access : accessesOf(layer))
      if (TensorOp tensor = tensorOf(access))
        tensors.map(tensor.getResult(), tile::convertTensor(builder, tensor).getResult());
    tile::selectKernels(builder, layer, tensors, table).erase();
    Kernels kernels;
    for (Operation &op : *scratch->getBody()) {
      if (isa<tile::TensorOp, tile::ScalarOp, arith::ConstantOp>(op))
        continue;
      const int64_t bytes = likelyBytes(&op);
      kernels[familyOf(&op)] = bytes;
    }
    return kernels;
  }

  std::map<Shape, Kernels> known;
};

/// Narrow tensors of one size that the same ops compute. Their layers share kernels only if they
/// are all stored alike.
struct Kin {
  SmallVector<TensorOp> tensors;
  SmallVector<LayerOp> coarseWriters;
  /// What widening them costs.
  double microseconds = 0;

  void setWide(bool isWide) const {
    for (TensorOp tensor : tensors)
      tensor.setWide(isWide);
    for (LayerOp layer : coarseWriters)
      layer.setFine(isWide);
  }
};

/// The most costly first.
std::vector<Kin> findKin(ModuleOp module) {
  llvm::MapVector<std::string, Kin, std::map<std::string, unsigned>> kin;
  DenseMap<Operation *, double> costs = microsecondsOfWidening(module);
  module.walk([&](TensorOp tensor) {
    if (tensor.getStorage() != kernel::Storage::BF16)
      return;
    std::string key = std::to_string(tensor.getType().getNumElements());
    for (LayerOp layer : writersOf(tensor))
      for (Operation &op : *layer.getBody())
        key += op.getName().getStringRef();
    Kin &own = kin[key];
    own.tensors.push_back(tensor);
    own.microseconds += costs.lookup(tensor);
    llvm::copy_if(writersOf(tensor), std::back_inserter(own.coarseWriters), staysCoarse);
  });
  auto values = llvm::make_second_range(kin);
  std::vector<Kin> all(values.begin(), values.end());
  std::ranges::stable_sort(all, std::greater(), &Kin::microseconds);
  return all;
}

} // namespace

void fitOneProgram(ModuleOp module) {
  ProgramEstimate estimate;
  auto overflow = [&] {
    return fabric::overflowMicrosecondsPerByte(Target::of(module).costs) *
           double(std::max<int64_t>(0, estimate.bytesFor(module) - xdna::kProgramMemoryBytes));
  };
  double asChosen = overflow();
  if (asChosen == 0)
    return;
  // Kernels are shared only once several kin are wide, so the search starts from all.
  std::vector<Kin> all = findKin(module);
  for (const Kin &kin : all)
    kin.setWide(true);
  double least = overflow(), widening = 0;
  for (const Kin &kin : all) {
    kin.setWide(false);
    if (double found = overflow(); found <= least + kin.microseconds) {
      least = found;
    } else {
      kin.setWide(true);
      widening += kin.microseconds;
    }
  }
  if (least + widening >= asChosen)
    for (const Kin &kin : all)
      kin.setWide(false);
}

} // namespace deploy::precision
