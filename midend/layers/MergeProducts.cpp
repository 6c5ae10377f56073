// Makes one product of those that multiply one tensor by different constants.

#include "midend/Passes.h"
#include "midend/nn/Builder.h"
#include "midend/nn/Constants.h"

namespace deploy::array {
#define GEN_PASS_DEF_MERGEPRODUCTS
#include "midend/ArrayPasses.h.inc"
} // namespace deploy::array

using namespace mlir;
using namespace deploy;
using namespace deploy::array;

namespace {

/// Ops that do the same to different columns of what will be one result.
using Siblings = SmallVector<Operation *>;

int64_t columnsOf(Value matrix) { return nn::shapeOf(matrix).back(); }

/// Whether two constants differ in nothing but the number of their columns and what they hold.
bool canStandSideBySide(Value lhs, Value rhs) {
  return nn::ConstantData::of(lhs) && nn::ConstantData::of(rhs) &&
         nn::elementTypeOf(lhs) == nn::elementTypeOf(rhs) &&
         nn::shapeOf(lhs).drop_back() == nn::shapeOf(rhs).drop_back();
}

Siblings siblingsOf(nn::MatmulOp first) {
  // Each part must start on a word, whatever its storage.
  Siblings products;
  for (Operation *user : first.getLhs().getUsers())
    if (auto other = dyn_cast<nn::MatmulOp>(user);
        other && other.getLhs() == first.getLhs() && other->getAttrs() == first->getAttrs() &&
        canStandSideBySide(first.getRhs(), other.getRhs()) &&
        columnsOf(other) % xdna::kWordBytes == 0)
      products.push_back(other);
  llvm::sort(products, [](Operation *lhs, Operation *rhs) { return lhs->isBeforeInBlock(rhs); });
  return products;
}

/// The maps that follow the siblings, if each has one that is like the first's.
Siblings followers(const Siblings &producers) {
  Siblings maps;
  for (Operation *producer : producers) {
    auto map = producer->hasOneUse() ? dyn_cast<nn::MapOp>(*producer->user_begin()) : nullptr;
    auto first = cast_or_null<nn::MapOp>(maps.empty() ? map : maps.front());
    if (!map || nn::shapeOf(map) != nn::shapeOf(producer->getResult(0)) ||
        nn::elementTypeOf(map) != nn::elementTypeOf(first) ||
        map->getAttrs() != first->getAttrs() ||
        !OperationEquivalence::isRegionEquivalentTo(&map.getBodyRegion(), &first.getBodyRegion(),
                                                    OperationEquivalence::IgnoreLocations))
      return {};
    for (auto [own, model] : zip_equal(map.getInputs(), first.getInputs())) {
      bool isAlike = own.getDefiningOp() == producer
                         ? model.getDefiningOp() == producers.front()
                         : canStandSideBySide(own, model) && columnsOf(own) == columnsOf(map);
      if (!isAlike)
        return {};
    }
    maps.push_back(map);
  }
  return maps;
}

/// One op for all the siblings. Its constants lie side by side, and `input` is its other operand.
Value merge(nn::Builder &b, const Siblings &siblings, Value input) {
  b.setLoc(b.getFusedLoc(map_to_vector(siblings, [](Operation *op) { return op->getLoc(); })));
  Operation *first = siblings.front();
  auto operands = map_to_vector(first->getOpOperands(), [&](OpOperand &operand) -> Value {
    unsigned index = operand.getOperandNumber();
    if (!nn::ConstantData::of(operand.get()))
      return input;
    auto parts = map_to_vector(siblings, [&](Operation *op) -> Value {
      return b.clone(*op->getOperand(index).getDefiningOp())->getResult(0);
    });
    return b.concat(parts, nn::rankOf(operand.get()) - 1);
  });
  Shape shape(nn::shapeOf(first->getResult(0)));
  for (Operation *other : drop_begin(siblings))
    shape.back() += columnsOf(other->getResult(0));

  Operation *merged = b.clone(*first);
  merged->setLoc(b.getLoc());
  merged->setOperands(operands);
  merged->getResult(0).setType(nn::typeOf(first->getResult(0)).clone(shape));
  return merged->getResult(0);
}

void mergeAll(const Siblings &products) {
  nn::Builder b(products.front()->getLoc(), products.front());
  Value merged = products.front()->getOperand(0);
  SmallVector<Siblings> levels;
  for (Siblings level = products; !level.empty(); level = followers(level)) {
    merged = merge(b, level, merged);
    levels.push_back(level);
  }
  int64_t offset = 0;
  for (Operation *last : levels.back()) {
    int64_t columns = columnsOf(last->getResult(0));
    last->getResult(0).replaceAllUsesWith(b.slice(merged, nn::rankOf(merged) - 1, offset, columns));
    offset += columns;
  }
  for (const Siblings &level : reverse(levels))
    for (Operation *op : level)
      op->erase();
}

/// A probe does not count, since it must not change the layers.
bool feedsOnlyAMap(Operation *product) {
  auto function = product->getParentOfType<func::FuncOp>();
  auto uses = make_filter_range(product->getUses(), [&](OpOperand &use) {
    return !isa<func::ReturnOp>(use.getOwner()) ||
           !function.getResultAttr(use.getOperandNumber(), kProbeAttribute);
  });
  return hasSingleElement(uses) && isa<nn::MapOp>(uses.begin()->getOwner());
}

struct MergeProductsPass : array::impl::MergeProductsBase<MergeProductsPass> {
  void runOnOperation() override {
    SmallVector<Siblings> groups;
    for (nn::MatmulOp product : getOperation().getOps<nn::MatmulOp>()) {
      Siblings products = nn::ConstantData::of(product.getLhs()) ? Siblings() : siblingsOf(product);
      // Products that keep maps of their own would lose them as epilogues.
      bool losesEpilogue = followers(products).empty() && any_of(products, feedsOnlyAMap);
      if (products.size() > 1 && products.front() == product && !losesEpilogue)
        groups.push_back(products);
    }
    for (const Siblings &products : groups)
      mergeAll(products);
  }
};

} // namespace
