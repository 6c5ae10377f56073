// Decides which dimensions of a layer the kernels will walk, and in what role.

#include "midend/layers/Roles.h"

#include "midend/kernel/Panels.h"
#include "midend/layers/CodedWeights.h"

using namespace mlir;
using namespace deploy;
using namespace deploy::array;

namespace {

constexpr int64_t kProductGranule = kernel::kMatmulRowGranule * kernel::kBlockSide;

/// The dimensions of `set` that an access steps over, shortest step first.
Shape byStride(Operation *access, DimSet set) {
  View view = viewOf(access);
  Shape dims = toDims(set & accessDims(access));
  stable_sort(dims, [&](int64_t lhs, int64_t rhs) {
    return std::pair(view.strides[lhs], -view.shape[lhs]) <
           std::pair(view.strides[rhs], -view.shape[rhs]);
  });
  return dims;
}

/// The dimension along which an access is contiguous; negative if there is none.
int64_t contiguousDim(Operation *access) {
  Shape dims = byStride(access, ~DimSet{0});
  return !dims.empty() && viewOf(access).strides[dims.front()] == 1 ? dims.front() : -1;
}

bool isContiguousAlong(Operation *access, const Axis &axis) {
  return axis.dims.size() == 1 && viewOf(access).strides[axis.dims.front()] == 1;
}

Axis blockAxis(ArrayRef<int64_t> dims, int64_t granule) {
  return {{dims.begin(), dims.end()}, granule};
}

std::optional<Roles> productRoles(LayerOp layer, ContractOp contract) {
  Roles roles{.kind = Roles::Kind::Product, .streamed = reducedDims(contract)};
  roles.a = contract.getLhs().getDefiningOp<LoadOp>();
  roles.b = contract.getRhs().getDefiningOp<LoadOp>();
  StoreOp store = layer.getStore();
  DimSet shared = accessDims(roles.a) & accessDims(roles.b);
  if (accessDims(store) != ((accessDims(roles.a) | accessDims(roles.b)) & ~roles.streamed))
    return std::nullopt;

  Shape own = byStride(store, isCoded(roles.b) ? accessDims(roles.b) : ~shared);
  if (!own.empty() && contains(accessDims(roles.a), own.front()))
    std::swap(roles.a, roles.b);
  roles.n = blockAxis(ArrayRef(own).take_front(), kProductGranule);
  // The filters of neighbouring pixels share their operand, even if their results lie apart.
  if (own.size() > 1 && !tensorOf(roles.b) && contains(accessDims(roles.b), own[1]) &&
      isContiguousAlong(store, roles.n) && layer.getSizes()[own[0]] % kernel::kBlockSide == 0)
    roles.n.dims = {own[1], own[0]};

  // The reduced dimension that the DMA can fetch in the longest runs.
  Shape reduced = byStride(tensorOf(roles.a) ? roles.a : roles.b, roles.streamed);
  roles.k = blockAxis(ArrayRef(reduced).take_front(), kernel::kMatmulKGranule * kernel::kBlockSide);

  // The rows of a tile may be a patch of an image, unless they are the operand's lanes.
  Shape rows = byStride(store, accessDims(roles.a) & ~shared);
  if (int64_t dim = contiguousDim(roles.a);
      tensorOf(roles.a) && is_contained(rows, dim) && !isContiguousAlong(roles.a, roles.k))
    rows = {dim};
  roles.m = blockAxis(to_vector(reverse(ArrayRef(rows).take_front(2))), kProductGranule);

  if (isCoded(roles.b)) {
    roles.n.granule = kernel::kBlockSide;
    if (roles.m.extent(layer.getSizes()) <= kernel::kBlockSide)
      roles.m.granule = kernel::kBlockSide;
  }

  // Only a constant or a single number can be broadcast within a block, and only if the DMA need
  // not gather.
  for (LoadOp load : layer.getOps<LoadOp>()) {
    if (load != roles.a && load != roles.b && tensorOf(load) && accessDims(load) != 0 &&
        (!includes(accessDims(load), roles.m.dimSet() | roles.n.dimSet()) || roles.n.dims.empty() ||
         viewOf(load).strides[roles.n.dims.back()] != 1))
      return std::nullopt;
  }
  return roles;
}

/// For an elementwise layer whose narrow operands run across its result.
std::optional<Roles> blockRoles(LayerOp layer) {
  int64_t n = contiguousDim(layer.getStore()), m = -1;
  for (Operation *access : tensorAccesses(layer)) {
    int64_t dim = contiguousDim(access);
    if (dim == n)
      continue;
    if (dim < 0 || (m >= 0 && dim != m) || elementBytes(tensorOf(access).getStorage()) > 2)
      return std::nullopt;
    m = dim;
  }
  if (m < 0 || n < 0 || std::min(layer.getSizes()[m], layer.getSizes()[n]) < kernel::kBlockSide)
    return std::nullopt;
  for (Operation *access : tensorAccesses(layer))
    if (!includes(accessDims(access), dimBit(m) | dimBit(n)))
      return std::nullopt;
  return Roles{.kind = Roles::Kind::Blocks,
               .m = blockAxis(m, kernel::kBlockSide),
               .n = blockAxis(n, kernel::kBlockSide)};
}

void chooseRowDims(LayerOp layer, Roles &roles) {
  // The access that moves the most elements decides, and the store wins a tie.
  SmallVector<Operation *> accesses = tensorAccesses(layer);
  Operation *largest = *max_element(reverse(accesses), [&](Operation *lhs, Operation *rhs) {
    auto rank = [&](Operation *access) {
      return std::pair(std::popcount(accessDims(access)), pointsOf(layer, accessDims(access)));
    };
    return rank(lhs) < rank(rhs);
  });
  DimSet reduced = roles.streamed | roles.whole;
  Shape wanted = byStride(largest, ~DimSet{0});
  wanted.truncate(std::min<size_t>(1, wanted.size()));
  append_range(wanted, byStride(largest, reduced));
  append_range(wanted, toDims(reduced));
  for (Operation *access : accesses)
    if (int64_t dim = contiguousDim(access); dim >= 0)
      wanted.push_back(dim);
  append_range(wanted, byStride(largest, ~DimSet{0}));
  append_range(wanted, byStride(layer.getStore(), ~DimSet{0}));

  // A kernel reduces along one dimension.
  DimSet taken = 0;
  for (int64_t dim : wanted) {
    if (roles.rowDims.size() == 3 || contains(taken, dim))
      continue;
    roles.rowDims.insert(roles.rowDims.begin(), dim);
    taken |= contains(reduced, dim) ? reduced : dimBit(dim);
  }
  // A tile of three short dimensions would be all overhead, as in a rotary embedding.
  constexpr int64_t kFewElements = 512;
  ArrayRef<int64_t> sizes = layer.getSizes();
  if (reduced == 0 && roles.rowDims.size() == 3 && pointsOf(layer, taken) < kFewElements)
    for (int64_t dim : toDims(accessDims(largest) & ~taken))
      if (sizes[dim] >= 4 * sizes[roles.rowDims[0]] && none_of(accesses, [&](Operation *access) {
            return contiguousDim(access) == roles.rowDims[0];
          }))
        roles.rowDims[0] = dim;
  View view = viewOf(largest);
  if (roles.rowDims.size() == 3 && view.strides[roles.rowDims[0]] < view.strides[roles.rowDims[1]])
    std::swap(roles.rowDims[0], roles.rowDims[1]);
}

} // namespace

ContractOp array::contractionOf(LayerOp layer) {
  auto contractions = layer.getOps<ContractOp>();
  return contractions.empty() ? nullptr : *contractions.begin();
}

int64_t Roles::innerDim(Operation *access) const {
  if (kind == Kind::Rows || (accessDims(access) == 0 && access != a && access != b)) {
    auto dims = make_filter_range(reverse(rowDims),
                                  [&](int64_t dim) { return contains(accessDims(access), dim); });
    return dims.empty() ? -1 : *dims.begin();
  }
  auto [usual, other] = access == a ? std::pair(&k, &m) : std::pair(&n, &m);
  if (access == b)
    std::tie(usual, other) = std::pair(&k, &n);
  bool isTransposed = !isContiguousAlong(access, *usual) && isContiguousAlong(access, *other) &&
                      (kind == Kind::Blocks || access == a || access == b);
  const Axis *inner = isTransposed ? other : usual;
  return inner->dims.empty() ? -1 : inner->dims.back();
}

bool array::movesWholeWords(Operation *access, const Roles &roles) {
  return movesWholeWords(access, roles.innerDim(access));
}

bool array::movesWholeWords(Operation *access, int64_t inner) {
  View view = viewOf(access);
  int64_t perWord = xdna::kWordBytes / elementBytes(tensorOf(access).getStorage());
  if (inner < 0 || view.strides[inner] != 1 || view.offset % perWord != 0)
    return false;
  for (auto [dim, stride] : enumerate(view.strides))
    if (int64_t(dim) != inner && stride % perWord != 0)
      return false;
  auto store = dyn_cast<StoreOp>(access);
  return !store || view.shape[inner] % perWord == 0 ||
         view.shape[inner] == int64_t(store.getSpill());
}

std::optional<Roles> array::assignRoles(LayerOp layer) {
  SmallVector<Operation *> reductions;
  for (Operation &op : *layer.getBody())
    if (isa<ContractOp, ReduceOp>(op))
      reductions.push_back(&op);
  if (ContractOp contract = contractionOf(layer))
    return reductions.size() == 1 ? productRoles(layer, contract) : std::nullopt;

  Roles roles;
  if (reductions.empty()) {
    if (std::optional<Roles> blocks = blockRoles(layer))
      return blocks;
  } else {
    DimSet reduced = reducedDims(reductions.front());
    DimSet kept = analyseDims(layer).at(reductions.front()->getResult(0));
    if (reductions.size() == 1 && kept == accessDims(layer.getStore()))
      roles.streamed = reduced;
    else if (std::has_single_bit(reduced) &&
             all_of(reductions, [&](Operation *op) { return reducedDims(op) == reduced; }))
      roles.whole = reduced;
    else
      return std::nullopt;
  }
  chooseRowDims(layer, roles);
  return roles;
}

/// Integers that the user gets are compared exactly, so their ties must fall the right way.
bool array::needsHighMaps(LayerOp layer) {
  TensorOp stored = tensorOf(layer.getStore());
  return layer.getPrecise() ||
         (stored.getBuffer() == Buffer::Outputs && !isFloat(stored.getStorage()));
}

bool array::staysCoarse(LayerOp layer) {
  return !layer.getPrecise() && !layer.getFine() && assignRoles(layer)->whole != 0;
}
