// Keeps a mix of bf16 and f32 tensors from overflowing the cores' program memory.

#include "midend/precision/ProgramFit.h"

#include "midend/kernel/Body.h"
#include "midend/precision/Remedies.h"
#include "midend/tiles/Selection.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace deploy::array;

namespace deploy::precision {
namespace {

/// The interpreter, and a typical kernel that is no map.
constexpr int64_t kInterpreterBytes = 704, kKernelBytes = 470;
/// What is left of the program memory once the estimate's error is allowed for.
constexpr int64_t kUsableBytes = xdna::kProgramMemoryBytes * 15 / 16;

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
    model.walk([&](LayerOp layer) {
      auto [entry, isNew] = known.try_emplace(signatureOf(layer));
      if (isNew)
        entry->second = kernelsOf(layer);
      all.insert(entry->second.begin(), entry->second.end());
    });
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
      auto map = dyn_cast<kernel::MapOp>(op);
      if (int64_t bytes = map ? kernel::likelyMapBytes(map) : kKernelBytes;
          !isa<tile::TensorOp>(op))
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
  int64_t elements = 0;

  void setWide(bool isWide) const {
    for (TensorOp tensor : tensors)
      tensor.setWide(isWide);
    for (LayerOp layer : coarseWriters)
      layer.setFine(isWide);
  }
};

/// Those with the most elements first.
std::vector<Kin> findKin(ModuleOp module) {
  llvm::MapVector<std::string, Kin, std::map<std::string, unsigned>> kin;
  module.walk([&](TensorOp tensor) {
    if (tensor.getStorage() != kernel::Storage::BF16)
      return;
    std::string key = std::to_string(tensor.getType().getNumElements());
    for (LayerOp layer : writersOf(tensor))
      for (Operation &op : *layer.getBody())
        key += op.getName().getStringRef();
    Kin &own = kin[key];
    own.tensors.push_back(tensor);
    own.elements += tensor.getType().getNumElements();
    llvm::copy_if(writersOf(tensor), std::back_inserter(own.coarseWriters), staysCoarse);
  });
  auto values = llvm::make_second_range(kin);
  std::vector<Kin> all(values.begin(), values.end());
  std::ranges::stable_sort(all, std::greater(), &Kin::elements);
  return all;
}

} // namespace

void fitOneProgram(ModuleOp module) {
  ProgramEstimate estimate;
  int64_t asChosen = estimate.bytesFor(module);
  if (asChosen <= kUsableBytes)
    return;
  std::vector<Kin> all = findKin(module);
  for (const Kin &kin : all)
    kin.setWide(true);
  int64_t allWide = estimate.bytesFor(module);
  // If even that overflows, less code still means fewer changes of program.
  int64_t limit = allWide <= kUsableBytes ? kUsableBytes : allWide + allWide / 16;
  for (const Kin &kin : all) {
    kin.setWide(false);
    if (limit < asChosen && estimate.bytesFor(module) > limit)
      kin.setWide(true);
  }
}

} // namespace deploy::precision
