// Runs stretches of a convolutional network image by image, so that they can stay on the chip.

#include "midend/Passes.h"
#include "midend/layers/Links.h"
#include "midend/layers/Pieces.h"
#include "midend/tiles/ShardPlan.h"
#include "midend/tiles/Trials.h"

namespace deploy::array {
#define GEN_PASS_DEF_SPLITBATCH
#include "midend/ArrayPasses.h.inc"
} // namespace deploy::array

using namespace mlir;
using namespace deploy;
using namespace deploy::array;

namespace {

/// The instruction stream and the time to compile grow with the pieces.
constexpr int64_t kMostPieces = 2048;

/// Layers that follow each other, and the elements from one image to the next in their tensors.
struct Stretch {
  SmallVector<Link> links;
  DenseMap<Operation *, int64_t> pitches;
};

/// Lets an access walk a tensor that begins at element `first` of its own.
void redirect(Operation *access, TensorOp part, int64_t first) {
  access->replaceUsesOfWith(tensorOf(access), part);
  TypeSwitch<Operation *>(access).Case<LoadOp, StoreOp>(
      [&](auto op) { op.setOffset(op.getOffset() - first); });
}

class Splitter {
public:
  Splitter(int64_t images, tile::Trials &trials) : images(images), trials(trials) {}

  void run(func::FuncOp function);

private:
  LayerOp pieceFor(Link link, int64_t image) const {
    return pieceOf(link.layer,
                   Section{link.dim, image * link.size() / images, link.size() / images});
  }
  bool tryToAppend(Link link);
  bool staysAsBatch(Operation *access) const;
  double gainOf(Link link);
  void split(ArrayRef<Link> links);
  void splitWhereWorthwhile();

  int64_t images;
  tile::Trials &trials;
  Stretch stretch;
};

/// Each image must have its own part of every tensor, and the same part in all layers.
bool Splitter::tryToAppend(Link link) {
  if (link.size() % images != 0)
    return false;
  DenseMap<Operation *, int64_t> pitches;
  for (Operation *access : tensorAccesses(link.layer)) {
    View view = viewOf(access);
    view.shape[link.dim] /= images;
    const int64_t pitch = view.shape[link.dim] * view.strides[link.dim];
    Operation *tensor = tensorOf(access);
    if (view.end() > pitch || stretch.pitches.lookup_or(tensor, pitch) != pitch ||
        pitches.try_emplace(tensor, pitch).first->second != pitch)
      return false;
  }
  if (OwningOpRef<LayerOp> second = pieceFor(link, 1); !suitsStorage(*second))
    return false;
  stretch.pitches.insert_range(pitches);
  stretch.links.push_back(link);
  return true;
}

/// Stripes are cut from the outermost dimension. Where windows keep the images apart, that is the
/// batch, which may be too short for the columns.
bool Splitter::staysAsBatch(Operation *access) const {
  int64_t units = 0;
  for (Operation *user : tensorOf(access)->getUsers())
    if (auto layer = dyn_cast<LayerOp>(user->getParentOp()))
      if (std::optional<Link> link = Link::of(layer))
        units = std::gcd(units, link->size());
  const int64_t stripe = divideUp(units, xdna::kColumns);
  return double(units) >= tile::kLeastShare * double(stripe * xdna::kColumns) &&
         2 * bytesOf(access) * double(stripe) <= double(tile::kShardBytes * units);
}

/// In cycles, if the tensors of one image stay on the chip.
double Splitter::gainOf(Link link) {
  const xdna::Costs costs = Target::of(link.layer).costs;
  const std::optional<tile::NestCost> cost = trials.costOf(link.layer);
  const double ramps = double(images - 1) * costs.toCycles(kRampMicroseconds);
  if (!cost)
    return -ramps;
  const double weights = bytesOfWeights(link.layer) / costs.dramBytesPerCycle();
  const bool stays =
      all_of(tensorAccesses(link.layer), [&](Operation *access) { return staysAsBatch(access); });
  return std::max(cost->cores, stays ? weights : cost->dram) -
         std::max(cost->cores, double(images) * weights) - ramps;
}

void Splitter::split(ArrayRef<Link> links) {
  DenseSet<Operation *> layers(llvm::from_range, map_range(links, std::mem_fn(&Link::layer)));
  llvm::SetVector<TensorOp> inner;
  for (Link link : links)
    if (TensorOp tensor = tensorOf(link.layer.getStore());
        all_of(tensor->getUsers(),
               [&](Operation *user) { return layers.contains(user->getParentOp()); }))
      inner.insert(tensor);
  if (none_of(inner, [](TensorOp tensor) { return tensor.getBorder().has_value(); }))
    return;

  for (int64_t image : seq(images)) {
    DenseMap<Operation *, TensorOp> own;
    for (TensorOp tensor : inner) {
      TensorOp part = own[tensor] = cast<TensorOp>(OpBuilder(tensor).clone(*tensor));
      part.getResult().setType(
          part.getType().clone(alignUp(stretch.pitches.at(tensor), xdna::kWordBytes)));
    }
    for (Link link : links) {
      LayerOp piece = pieceFor(link, image);
      piece->moveBefore(links.back().layer);
      for (Operation *access : accessesOf(piece))
        if (TensorOp whole = tensorOf(access); inner.contains(whole))
          redirect(access, own.at(whole), image * stretch.pitches.at(whole));
    }
  }
  for (Link link : links)
    link.layer.erase();
  for (TensorOp tensor : inner)
    tensor.erase();
}

/// Takes the run of layers that gains most, and then looks on behind it.
void Splitter::splitWhereWorthwhile() {
  const SmallVector<double> gains =
      map_to_vector(stretch.links, [&](Link link) { return gainOf(link); });
  SmallVector<ArrayRef<Link>> runs;
  double sum = 0, most = 0;
  for (size_t first = 0, end = 0, next = 0; next <= gains.size(); ++next) {
    sum = next < gains.size() ? sum + gains[next] : 0;
    if (sum > 0) {
      if (sum > most)
        std::tie(most, end) = std::pair(sum, next + 1);
      continue;
    }
    if (end > first && int64_t(end - first) * images <= kMostPieces)
      runs.push_back(ArrayRef(stretch.links).slice(first, end - first));
    first = next + 1;
    sum = most = 0;
  }
  for (ArrayRef<Link> links : runs)
    split(links);
  stretch = Stretch();
}

void Splitter::run(func::FuncOp function) {
  for (Operation *op : to_vector(make_pointer_range(function.front()))) {
    if (isa<arith::ConstantOp>(op))
      continue;
    auto layer = dyn_cast<LayerOp>(op);
    std::optional<Link> link = layer ? Link::of(layer) : std::nullopt;
    if (link && tryToAppend(*link))
      continue;
    splitWhereWorthwhile();
    if (link)
      tryToAppend(*link);
  }
}

struct SplitBatchPass : array::impl::SplitBatchBase<SplitBatchPass> {
  void runOnOperation() override {
    tile::Trials trials(getOperation());
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>()) {
      auto binds = function.getOps<BindOp>();
      ArrayRef<int64_t> shape = binds.empty() ? ArrayRef<int64_t>() : (*binds.begin()).getShape();
      const bool hasWindows = any_of(function.getOps<TensorOp>(), [](TensorOp tensor) {
        return tensor.getBorder().has_value();
      });
      if (hasWindows && !shape.empty() && shape.front() > 1)
        Splitter(shape.front(), trials).run(function);
    }
  }
};

} // namespace
