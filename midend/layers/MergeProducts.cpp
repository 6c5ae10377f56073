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

/// What a value is a reshape of, if that is a row as it is.
Value rowUnder(Value value) {
  auto reshape = value.getDefiningOp<nn::ReshapeOp>();
  auto isRow = [](Value row) {
    return nn::rankOf(row) == 0 || nn::product(nn::shapeOf(row)) == columnsOf(row);
  };
  return reshape && isRow(value) && isRow(reshape.getInput()) ? rowUnder(reshape.getInput())
                                                              : value;
}

bool isSameMap(nn::MapOp map, nn::MapOp model) {
  return map && model && nn::elementTypeOf(map) == nn::elementTypeOf(model) &&
         map->getAttrs() == model->getAttrs() &&
         OperationEquivalence::isRegionEquivalentTo(&map.getBodyRegion(), &model.getBodyRegion(),
                                                    OperationEquivalence::IgnoreLocations);
}

/// Whether two operands of so many columns can become one before `first`: they are constants, the
/// same for all columns, or computed alike from such. A model that quantises at run time scales its
/// sums by those.
bool canMerge(Value own, Value model, int64_t columns, Operation *first) {
  if (nn::ConstantData::of(own))
    return canStandSideBySide(own, model) && columnsOf(own) == columns;
  bool isSame = columnsOf(own) == 1 && columnsOf(model) == 1;
  std::tie(own, model) = std::pair(rowUnder(own), rowUnder(model));
  if (isSame && own == model)
    return !own.getDefiningOp() || own.getDefiningOp()->isBeforeInBlock(first);
  auto map = own.getDefiningOp<nn::MapOp>(), other = model.getDefiningOp<nn::MapOp>();
  if (!isSameMap(map, other) || !map->hasOneUse() || nn::rankOf(map) == 0 ||
      nn::rankOf(other) == 0 || columnsOf(own) != columns ||
      nn::shapeOf(own).drop_back() != nn::shapeOf(model).drop_back())
    return false;
  return all_of(zip_equal(map.getInputs(), other.getInputs()), [&](auto pair) {
    return canMerge(std::get<0>(pair), std::get<1>(pair), columns, first);
  });
}

/// The maps that follow the siblings, if each has one that is like the first's.
Siblings followers(const Siblings &producers, Operation *firstProduct) {
  Siblings maps;
  for (Operation *producer : producers) {
    auto map = producer->hasOneUse() ? dyn_cast<nn::MapOp>(*producer->user_begin()) : nullptr;
    auto first = cast_or_null<nn::MapOp>(maps.empty() ? map : maps.front());
    if (!isSameMap(map, first) || nn::shapeOf(map) != nn::shapeOf(producer->getResult(0)))
      return {};
    for (auto [own, model] : zip_equal(map.getInputs(), first.getInputs()))
      if (own.getDefiningOp() == producer ? model.getDefiningOp() != producers.front()
                                          : !canMerge(own, model, columnsOf(map), firstProduct))
        return {};
    maps.push_back(map);
  }
  return maps;
}

/// One op for all the siblings. Their constants lie side by side, and `input` stands for their
/// operands from `producer` and its siblings.
Value merge(nn::Builder &b, const Siblings &siblings, Operation *producer, Value input) {
  Operation *first = siblings.front();
  auto operands = map_to_vector(first->getOpOperands(), [&](OpOperand &operand) -> Value {
    auto parts = map_to_vector(
        siblings, [&](Operation *op) { return op->getOperand(operand.getOperandNumber()); });
    if (producer && operand.get().getDefiningOp() == producer)
      return input;
    if (!nn::ConstantData::of(operand.get())) {
      if (isa<nn::MatmulOp>(first))
        return operand.get();
      auto rows = map_to_vector(parts, rowUnder);
      if (llvm::all_equal(rows))
        return b.reshape(rows.front(), nn::shapeOf(operand.get()));
      Value merged = merge(b, map_to_vector(rows, [](Value row) { return row.getDefiningOp(); }),
                           nullptr, nullptr);
      Shape shape(nn::shapeOf(operand.get()));
      shape.back() = columnsOf(merged);
      return b.reshape(merged, shape);
    }
    for (Value &part : parts)
      part = b.clone(*part.getDefiningOp())->getResult(0);
    return b.concat(parts, nn::rankOf(operand.get()) - 1);
  });
  Shape shape(nn::shapeOf(first->getResult(0)));
  for (Operation *other : drop_begin(siblings))
    shape.back() += columnsOf(other->getResult(0));

  Operation *merged = b.clone(*first);
  merged->setLoc(
      b.getFusedLoc(map_to_vector(siblings, [](Operation *op) { return op->getLoc(); })));
  merged->setOperands(operands);
  merged->getResult(0).setType(nn::typeOf(first->getResult(0)).clone(shape));
  return merged->getResult(0);
}

void mergeAll(const Siblings &products) {
  nn::Builder b(products.front()->getLoc(), products.front());
  Value merged;
  SmallVector<Siblings> levels;
  for (Siblings level = products; !level.empty(); level = followers(level, products.front())) {
    merged = merge(b, level, levels.empty() ? nullptr : levels.back().front(), merged);
    levels.push_back(level);
  }
  b.setLoc(merged.getLoc());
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
      if (products.size() > 1 && products.front() == product &&
          (!followers(products, product).empty() || none_of(products, feedsOnlyAMap)))
        groups.push_back(products);
    }
    for (const Siblings &products : groups)
      mergeAll(products);
    for (Operation &op : make_early_inc_range(reverse(getOperation().front())))
      if (!groups.empty() && isa<nn::MapOp, nn::ReshapeOp>(op) && op.use_empty())
        op.erase();
  }
};

} // namespace
