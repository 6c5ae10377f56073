// Copies of a layer that do a part of its work.

#include "midend/layers/Pieces.h"

#include "midend/layers/Roles.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace deploy;
using namespace deploy::array;

LayerOp array::pieceOf(LayerOp layer, int64_t dim, int64_t first, int64_t size) {
  Shape sizes(layer.getSizes());
  sizes[dim] = size;
  auto piece = cast<LayerOp>(OpBuilder(layer).clone(*layer));
  piece.setSizes(sizes);
  for (Operation *access : accessesOf(piece))
    TypeSwitch<Operation *>(access).Case<LoadOp, StoreOp>(
        [&](auto op) { op.setOffset(op.getOffset() + first * op.getStrides()[dim]); });
  // The last piece of a run ends where the run does, and so has its room to spill into.
  if (StoreOp store = piece.getStore();
      store.getStrides()[dim] == 1 && int64_t(store.getSpill()) == first + size)
    store.setSpill(size);
  return simplify(piece);
}

bool array::suitsStorage(LayerOp layer) {
  std::optional<Roles> roles = assignRoles(layer);
  return roles && all_of(accessesOf(layer), [&](Operation *access) {
           TensorOp tensor = tensorOf(access);
           return !tensor || elementBytes(tensor.getStorage()) == xdna::kWordBytes ||
                  movesWholeWords(access, *roles);
         });
}

SmallVector<LayerOp> array::cutIntoPieces(LayerOp layer, int64_t count) {
  Roles roles = *assignRoles(layer);
  for (int64_t dim : viewOf(layer.getStore()).order()) {
    if (contains(roles.streamed | roles.whole, dim))
      continue;
    int64_t size = layer.getSizes()[dim];
    // Narrow elements that lie side by side can only be cut between words.
    for (int64_t granule : {1, 4}) {
      int64_t length = alignUp(divideUp(size, count), granule);
      SmallVector<LayerOp> pieces;
      for (int64_t first = 0; first < size; first += length)
        pieces.push_back(pieceOf(layer, dim, first, std::min(length, size - first)));
      if (pieces.size() > 1 && all_of(pieces, suitsStorage)) {
        layer.erase();
        return pieces;
      }
      for (LayerOp piece : pieces)
        piece.erase();
    }
  }
  return {};
}
