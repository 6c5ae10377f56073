// Runs chains of layers band by band, so that what passes between them fits the memory tiles.

#include "midend/Passes.h"
#include "midend/layers/Join.h"
#include "midend/layers/Links.h"
#include "midend/layers/Pieces.h"
#include "midend/layers/Roles.h"
#include "midend/tiles/ShardPlan.h"
#include "midend/tiles/Trials.h"

#include "llvm/ADT/ScopeExit.h"

namespace deploy::array {
#define GEN_PASS_DEF_CUTINTOBANDS
#include "midend/ArrayPasses.h.inc"
} // namespace deploy::array

using namespace mlir;
using namespace deploy;
using namespace deploy::array;

namespace {

using tile::kChipBytes;

/// What a band's tensors may take of the memory tiles. The rest is for those that pass the chain
/// by.
constexpr double kBandBytes = 0.8 * kChipBytes;

/// Whether each step along `dim` has its own part of the tensor, and those parts are all of it.
bool partitions(Operation *access, int64_t dim) {
  View view = viewOf(access);
  int64_t stride = view.strides[dim], size = std::exchange(view.shape[dim], 1);
  return view.end() <= stride && size * stride == tensorOf(access).getType().getNumElements();
}

/// The load by which `next` alone reads the result of `link`, band for band. Null if there is none.
LoadOp loadBetween(Link link, Link next) {
  StoreOp store = link.layer.getStore();
  for (LoadOp load : next.layer.getOps<LoadOp>())
    if (soleProducer(load) == store && partitions(store, link.dim) && partitions(load, next.dim))
      return load;
  return nullptr;
}

/// Room for the image that a convolution reads again and again: one band's, and the next one's.
double bytesToFetch(LayerOp layer) {
  ContractOp contract = contractionOf(layer);
  LoadOp image = contract ? assignRoles(layer)->a : nullptr;
  if (!image || !tensorOf(image))
    return 0;
  auto elements = double(tensorOf(image).getType().getNumElements());
  return pointsOf(layer, accessDims(image)) >= tile::kFewestReads * elements ? 2 * bytesOf(image)
                                                                             : 0;
}

class Chain {
public:
  bool tryToAppend(Link link) {
    if (!links.empty() && !loadBetween(links.back(), link))
      return false;
    links.push_back(link);
    return true;
  }

  /// Leaves the chain empty.
  void cutIfWorthwhile(tile::Trials &trials);

private:
  /// The most that is on the chip at once.
  double peakBytes() const;
  bool repeatsMoreThanItSpares(int64_t bands) const;
  void cut(int64_t first, int64_t count, int64_t units);

  SmallVector<Link> links;
};

double Chain::peakBytes() const {
  double peak = 0, before = bytesToFetch(links.front().layer);
  for (Link link : links) {
    double after = link.layer == links.back().layer ? 0 : bytesOf(link.layer.getStore());
    peak = std::max(peak, std::exchange(before, after) + after);
  }
  return peak;
}

/// Where each layer's operands fit, only the smaller of two tensors that do not fit together would
/// cross DRAM. The weights that each further band reads may be more.
bool Chain::repeatsMoreThanItSpares(int64_t bands) const {
  double repeated = 0, spared = 0, before = bytesToFetch(links.front().layer);
  for (Link link : links) {
    double after = link.layer == links.back().layer ? 0 : bytesOf(link.layer.getStore());
    double operands = 0;
    for (LoadOp load : link.layer.getOps<LoadOp>())
      operands += tensorOf(load) ? bytesOf(load) : 0;
    if (after > kChipBytes || operands > kChipBytes + tile::kCrowdingBytes * xdna::kColumns)
      return false;
    spared += before + after > kChipBytes ? 2 * std::min(before, after) : 0;
    repeated += double(bands - 1) * bytesOfWeights(link.layer);
    before = after;
  }
  return repeated > spared;
}

/// Inserts, before the last layer, those of one band: `count` of all `units`, from `first` on.
void Chain::cut(int64_t first, int64_t count, int64_t units) {
  StoreOp before;
  Value whole;
  for (auto [layer, dim] : links) {
    int64_t factor = layer.getSizes()[dim] / units;
    int64_t stride = layer.getStore().getStrides()[dim] * factor;
    LayerOp piece = pieceOf(layer, Section{dim, first * factor, count * factor});
    piece->moveBefore(links.back().layer);
    for (LoadOp load : piece.getOps<LoadOp>()) {
      if (load.getSource() != whole)
        continue;
      load.setOffset(load.getOffset() % (tensorOf(load).getType().getNumElements() / units));
      load.getSourceMutable().set(before.getTensor());
    }
    if (layer == links.back().layer)
      break;
    before = piece.getStore();
    whole = before.getTensor();
    auto band = cast<TensorOp>(OpBuilder(tensorOf(before)).clone(*tensorOf(before)));
    band.getResult().setType(band.getType().clone(count * stride));
    before.getTensorMutable().set(band);
    before.setOffset(before.getOffset() % stride);
  }
}

void Chain::cutIfWorthwhile(tile::Trials &trials) {
  auto clear = llvm::make_scope_exit([&] { links.clear(); });
  if (links.empty() || peakBytes() <= kChipBytes)
    return;
  int64_t units = 0;
  for (Link link : links)
    units = std::gcd(units, link.size());
  // Every column gets an equal stripe of each band but the last.
  auto most = alignDown(int64_t(double(units) * kBandBytes / peakBytes()), xdna::kColumns);
  if (most == 0)
    return;
  int64_t bands = divideUp(units, most), length = alignUp(divideUp(units, bands), xdna::kColumns);
  if (repeatsMoreThanItSpares(bands))
    return;
  const xdna::Costs costs = Target::of(links.front().layer).costs;
  double gain = 0;
  for (Link link : links) {
    double weights = double(bands) * bytesOfWeights(link.layer) / costs.dramBytesPerCycle();
    if (std::optional<tile::NestCost> cost = trials.costOf(link.layer))
      gain += std::max(cost->cores, cost->dram) - std::max(cost->cores, weights);
  }
  if (gain < costs.toCycles(kRampMicroseconds) * double(bands * std::ssize(links)))
    return;
  // A band of one unit would lack the dimension, so that joins the band before it.
  for (int64_t first = 0; first + 1 < units; first += length)
    cut(first, units - first <= length + 1 ? units - first : length, units);
  for (Link link : reverse(links)) {
    TensorOp tensor = tensorOf(link.layer.getStore());
    link.layer.erase();
    if (tensor->use_empty())
      tensor.erase();
  }
}

struct CutIntoBandsPass : array::impl::CutIntoBandsBase<CutIntoBandsPass> {
  void runOnOperation() override {
    tile::Trials trials(getOperation());
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>()) {
      Chain chain;
      for (LayerOp layer : to_vector(function.getOps<LayerOp>())) {
        std::optional<Link> link = Link::of(layer);
        // The lanes are not cut.
        if (link && layer.getStore().getStrides()[link->dim] <= 1)
          link.reset();
        if (link && chain.tryToAppend(*link))
          continue;
        chain.cutIfWorthwhile(trials);
        if (link)
          chain.tryToAppend(*link);
      }
      chain.cutIfWorthwhile(trials);
    }
  }
};

} // namespace
