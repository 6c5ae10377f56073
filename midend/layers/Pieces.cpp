// Copies of a layer that do a part of its work.

#include "midend/layers/Pieces.h"

#include "midend/layers/Attention.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace deploy;
using namespace deploy::array;

LayerOp array::pieceOf(LayerOp layer, ArrayRef<Section> sections) {
  Shape sizes(layer.getSizes());
  auto piece = cast<LayerOp>(OpBuilder(layer).clone(*layer));
  for (auto [dim, first, size] : sections) {
    sizes[dim] = size;
    for (Operation *access : accessesOf(piece))
      TypeSwitch<Operation *>(access).Case<LoadOp, StoreOp>(
          [&](auto op) { op.setOffset(op.getOffset() + first * op.getStrides()[dim]); });
    // The last piece of a run ends where the run does, and so has its room to spill into.
    if (StoreOp store = piece.getStore();
        store.getStrides()[dim] == 1 && int64_t(store.getSpill()) == first + size)
      store.setSpill(size);
  }
  piece.setSizes(sizes);
  piece = simplify(piece);
  piece.setFine(layer.getFine());
  return piece;
}

bool array::suitsStorage(LayerOp layer) {
  if (std::optional<Attention> attention = Attention::of(layer))
    return attention->suitsStorage();
  std::optional<Roles> roles = assignRoles(layer);
  return roles && all_of(accessesOf(layer), [&](Operation *access) {
           TensorOp tensor = tensorOf(access);
           return !tensor || elementBytes(tensor.getStorage()) == xdna::kWordBytes ||
                  movesWholeWords(access, *roles);
         });
}
