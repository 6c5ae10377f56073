// The precision of one shape of a model, in a form that another shape can follow.

#include "midend/precision/Choices.h"

#include "midend/layers/Roles.h"
#include "midend/precision/Remedies.h"

using namespace mlir;
using namespace deploy::array;

namespace deploy::precision {

/// Shapes fuse and copy a little differently, so a few tensors and layers may be new.
constexpr double kMostUnknown = 0.15;

enum Level : uint8_t { kPlain, kBrief, kFull };

Choices::Choices(ArrayRef<func::FuncOp> functions) {
  llvm::StringMap<int> counts;
  auto add = [&](Operation *subject, Location location) {
    auto node = location->findInstanceOf<NameLoc>();
    std::string name = std::format("{} {}", subject->getName().stripDialect().str(),
                                   node ? node.getName().str() : "");
    subjects.emplace_back(subject, std::format("{} {}", name, counts[name]++));
  };
  for (func::FuncOp function : functions) {
    for (TensorOp tensor : function.getOps<TensorOp>())
      if (getElementTypeOrSelf(tensor).isF32())
        add(tensor, tensor.getLoc());
    for (LayerOp layer : function.getOps<LayerOp>()) {
      if (ContractOp contract = contractionOf(layer); contract && contract.getType().isF32())
        for (Value factor : contract.getOperands())
          add(factor.getDefiningOp(), contract.getLoc());
      add(layer, layer.getStore().getLoc());
    }
  }
}

LogicalResult Choices::follow(const Lineage &lineage) const {
  auto unknown = to_vector(make_filter_range(
      subjects, [&](const auto &subject) { return !lineage.contains(subject.second); }));
  if (double(unknown.size()) > kMostUnknown * double(subjects.size()) ||
      any_of(make_first_range(unknown), llvm::IsaPred<LoadOp>))
    return failure();
  for (const auto &[subject, name] : subjects) {
    auto entry = lineage.find(name);
    bool isRaised = entry == lineage.end() ? isa<TensorOp>(subject)
                                           : entry->second != std::vector<int64_t>{kPlain};
    auto layer = dyn_cast<LayerOp>(subject);
    if (isRaised && !(layer && layer.getExact()))
      std::ignore =
          Remedy{.subject = subject,
                 .microseconds = layer ? microsecondsIfExact(layer) : 0,
                 .isBrief = isa<LoadOp>(subject) && entry->second == std::vector<int64_t>{kBrief}}
              .apply();
  }
  return success();
}

void Choices::recordIn(Lineage &lineage) const {
  for (const auto &[subject, name] : subjects)
    lineage[name] = {TypeSwitch<Operation *, Level>(subject)
                         .Case([](TensorOp tensor) { return tensor.getWide() ? kFull : kPlain; })
                         .Case([](LayerOp layer) { return layer.getExact() ? kFull : kPlain; })
                         .Case([](LoadOp load) {
                           return !load.getSplit() ? kPlain : load.getBrief() ? kBrief : kFull;
                         })};
}

} // namespace deploy::precision
