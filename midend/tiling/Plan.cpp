// What a core holds and runs for one tile of a layer, whatever the tile's sizes are.

#include "midend/tiling/Plan.h"

#include "midend/kernel/Body.h"
#include "midend/layers/Cuts.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace deploy;
using namespace deploy::array;
using kernel::kBlockSide;
using kernel::Storage;

int64_t Slot::bytes(ArrayRef<int64_t> tile) const {
  if (format == Format::Panel)
    return kernel::panelBytes(axes[0].padded(tile) / kBlockSide, axes[1].padded(tile) / kBlockSide);
  int64_t product = elementBytes(storage);
  for (const Axis &axis : axes)
    product *= axis.padded(tile);
  return product;
}

int64_t Slot::rowStride(int64_t dim, ArrayRef<int64_t> tile) const {
  int64_t stride = elementBytes(storage);
  for (const Axis &axis : reverse(axes)) {
    if (is_contained(axis.dims, dim))
      return stride;
    stride *= axis.padded(tile);
  }
  return 0;
}

std::array<int64_t, 2> Slot::blockStrides(ArrayRef<int64_t> tile) const {
  int64_t row = kBlockSide * elementBytes(storage);
  return {axes[0].repeats ? 0 : row * kBlockSide, axes[1].repeats ? 0 : row * axes[0].padded(tile)};
}

namespace {

/// Kernels get their names when they are put into a module.
constexpr StringLiteral kUnnamed = "kernel";

kernel::Combiner convert(Reduction kind) {
  return kind == Reduction::Sum   ? kernel::Combiner::Add
         : kind == Reduction::Max ? kernel::Combiner::Max
                                  : kernel::Combiner::Min;
}

/// Fits a line to the estimate, which is too slow to ask for each tiling that is tried.
std::array<double, 4> fitCycles(kernel::MapOp map) {
  constexpr int64_t kSpan = 32, kLanes = kernel::kMapLanes;
  auto least = double(estimateMapCycles(map, {1, 1, kLanes}));
  auto slope = [&](std::array<int64_t, 3> sizes) {
    return (double(estimateMapCycles(map, sizes)) - least) / kSpan;
  };
  double vector = slope({1, 1, (kSpan + 1) * kLanes}), row = slope({1, kSpan + 1, kLanes});
  double plane = slope({kSpan + 1, 1, kLanes});
  return {least - plane, plane - row, row - vector, vector};
}

class Planner {
public:
  Planner(Plan &plan, LayerOp layer)
      : plan(plan), roles(plan.roles), layer(layer), dims(analyseDims(layer)),
        builder(layer.getLoc(), layer.getContext()) {}

  void run();

private:
  int add(Slot slot) {
    plan.slots.push_back(std::move(slot));
    return int(plan.slots.size()) - 1;
  }
  /// A temporary that is shaped like another slot.
  int addLike(int other, Storage storage);
  Stage &addStage(Stage::Kind kind, ArrayRef<int> inputs, int output, Operation *kernel);
  Slot valueSlot(DimSet varies, Storage storage) const;
  Slot sourced(Slot slot, Operation *access) const;

  int slotOf(Value value);
  int addLoad(LoadOp load);
  Storage constantStorage(LoadOp load);
  int addTranspose(int source);
  int addRawFactor(LoadOp load, const Axis &rows);
  int addIntegerFactor(LoadOp load, const Axis &rows);
  SmallVector<int, 2> addFloatFactor(LoadOp load, const Axis &rows);
  void addProduct(ContractOp contract);
  void addMap(const Cut &cut, int output);
  std::array<int64_t, 3> chooseWalk(const Cut &cut) const;
  void addResult(const Cut &cut);

  Plan &plan;
  const Roles &roles;
  LayerOp layer;
  DenseMap<Value, DimSet> dims;
  DenseMap<Value, int> slots;
  ImplicitLocOpBuilder builder;
};

int Planner::addLike(int other, Storage storage) {
  Slot slot = plan.slots[other];
  slot.kind = Slot::Kind::Temporary;
  slot.storage = storage;
  slot.view = {};
  return add(slot);
}

Stage &Planner::addStage(Stage::Kind kind, ArrayRef<int> inputs, int output, Operation *kernel) {
  Stage &stage = plan.stages.emplace_back();
  stage.kind = kind;
  stage.inputs = to_vector(inputs);
  stage.output = output;
  stage.dims = plan.slots[output].dims;
  for (int input : inputs)
    stage.dims |= plan.slots[input].dims;
  stage.kernel = kernel;
  if (auto map = dyn_cast<kernel::MapOp>(kernel))
    stage.mapCycles = fitCycles(map);
  return stage;
}

/// The form in which maps read and write a value.
Slot Planner::valueSlot(DimSet varies, Storage storage) const {
  Slot slot{.storage = storage, .dims = varies};
  if (roles.kind != Roles::Kind::Rows) {
    slot.format = Slot::Format::Blocks;
    slot.axes = {roles.m, roles.n};
    return slot;
  }
  for (int64_t dim : roles.rowDims)
    if (contains(varies, dim))
      slot.axes.push_back({{dim}});
  if (slot.axes.empty())
    slot.axes.emplace_back();
  slot.axes.back().granule = kernel::kMapLanes;
  return slot;
}

Slot Planner::sourced(Slot slot, Operation *access) const {
  slot.view = viewOf(access);
  slot.dims = accessDims(access);
  slot.kind = isa<StoreOp>(access) ? Slot::Kind::Result
              : tensorOf(access)   ? Slot::Kind::Tensor
                                   : Slot::Kind::Constant;
  if (TensorOp tensor = tensorOf(access))
    slot.storage = tensor.getStorage();
  return slot;
}

int Planner::slotOf(Value value) {
  if (!slots.contains(value))
    slots[value] = addLoad(value.getDefiningOp<LoadOp>());
  return slots.at(value);
}

/// A constant is narrow only where its rounding cannot matter more than the result's own.
Storage Planner::constantStorage(LoadOp load) {
  DimSet varies = accessDims(load);
  bool alongLanes = roles.kind == Roles::Kind::Rows
                        ? !roles.rowDims.empty() && contains(varies, roles.rowDims.back())
                        : varies == accessDims(layer.getStore());
  bool narrowResult = tensorOf(layer.getStore()).getStorage() == Storage::BF16;
  Type type = getElementTypeOrSelf(load.getSource());
  return storageOf(type, !alongLanes || (type.isF32() && !narrowResult));
}

int Planner::addLoad(LoadOp load) {
  Slot slot = sourced(valueSlot(accessDims(load), constantStorage(load)), load);
  if (slot.format == Slot::Format::Rows)
    return add(slot);
  if (slot.kind == Slot::Kind::Constant) {
    for (Axis &axis : slot.axes)
      if ((axis.dimSet() & slot.dims) == 0)
        axis = {.granule = kBlockSide, .repeats = true};
    return add(slot);
  }
  if (roles.kind == Roles::Kind::Product || is_contained(roles.n.dims, roles.innerDim(load)))
    return add(slot);
  std::swap(slot.axes[0], slot.axes[1]);
  return addTranspose(add(slot));
}

int Planner::addTranspose(int source) {
  Storage storage = plan.slots[source].storage;
  int output = addLike(source, storage);
  Slot &slot = plan.slots[output];
  std::swap(slot.axes[0], slot.axes[1]);
  slot.transposed = !slot.transposed;
  addStage(Stage::Kind::Transpose, source, output,
           kernel::TransposeOp::create(builder, kUnnamed, 8 * elementBytes(storage)));
  return output;
}

/// An operand of a product as it arrives from DRAM, with what lies past the end of k zeroed.
int Planner::addRawFactor(LoadOp load, const Axis &rows) {
  Slot slot = sourced({.format = Slot::Format::Blocks, .axes = {rows, roles.k}}, load);
  slot.transposed = is_contained(rows.dims, roles.innerDim(load));
  if (slot.transposed)
    std::swap(slot.axes[0], slot.axes[1]);
  int index = add(slot);
  addStage(Stage::Kind::Clear, index, index, kernel::ClearOp::create(builder, kUnnamed));
  return index;
}

/// The multiplier takes A as blocks of [m, k], and B as blocks of [k, n].
int Planner::addIntegerFactor(LoadOp load, const Axis &rows) {
  bool wantsTransposed = load == roles.b;
  Storage narrow = storageOf(getElementTypeOrSelf(load.getSource()), false);
  (load == roles.a ? plan.aSigned : plan.bSigned) = narrow == Storage::I8;
  if (!tensorOf(load)) {
    Slot slot{.format = Slot::Format::Blocks, .storage = narrow, .axes = {rows, roles.k}};
    if (wantsTransposed)
      std::swap(slot.axes[0], slot.axes[1]);
    return add(sourced(slot, load));
  }
  int index = addRawFactor(load, rows);
  if (plan.slots[index].storage != narrow) {
    auto copy = kernel::MapOp::create(builder, kUnnamed, kernel::MapInput{Storage::I32}, narrow);
    auto body = OpBuilder::atBlockEnd(&copy.getBody());
    kernel::YieldOp::create(body, layer.getLoc(), copy.getBody().getArgument(0));
    int output = addLike(index, narrow);
    addStage(Stage::Kind::Map, std::exchange(index, output), output, copy);
  }
  return plan.slots[index].transposed == wantsTransposed ? index : addTranspose(index);
}

/// The panels whose sum is the operand.
SmallVector<int, 2> Planner::addFloatFactor(LoadOp load, const Axis &rows) {
  int raw = tensorOf(load) ? addRawFactor(load, rows) : -1;
  SmallVector<int, 2> panels;
  for (kernel::PanelPart part : {kernel::PanelPart::High, kernel::PanelPart::Low}) {
    bool isLow = part == kernel::PanelPart::Low;
    if (isLow && !load.getSplit())
      break;
    Slot panel{.format = Slot::Format::Panel,
               .storage = Storage::F32,
               .axes = {rows, roles.k},
               .dims = accessDims(load),
               .part = part};
    panels.push_back(add(raw < 0 ? sourced(panel, load) : panel));
    if (raw >= 0)
      addStage(Stage::Kind::Pack, raw, panels.back(),
               kernel::PackOp::create(builder, kUnnamed, plan.slots[raw].storage,
                                      plan.slots[raw].transposed, isLow));
  }
  return panels;
}

void Planner::addProduct(ContractOp contract) {
  bool isFloat = contract.getType().isF32();
  auto factor = [&](LoadOp load, const Axis &rows) {
    return isFloat ? addFloatFactor(load, rows) : SmallVector<int, 2>{addIntegerFactor(load, rows)};
  };
  SmallVector<int, 2> a = factor(roles.a, roles.m), b = factor(roles.b, roles.n);
  int sums = slots[contract] =
      add(valueSlot(dims.at(contract), storageOf(contract.getType(), true)));
  // The product of the two low parts is too small to show.
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size() && i + j < 2; ++j) {
      auto type = isFloat ? kernel::MatmulType::Bfp16 : kernel::MatmulType::Int8;
      Stage &stage = addStage(Stage::Kind::Matmul, {a[i], b[j]}, sums,
                              kernel::MatmulOp::create(builder, kUnnamed, type));
      stage.gathers = true;
      stage.continues = i + j > 0;
    }
  }
}

std::array<int64_t, 3> Planner::chooseWalk(const Cut &cut) const {
  std::array<int64_t, 3> walk = {-1, -1, -1};
  auto next = walk.rbegin();
  for (int64_t dim : reverse(roles.rowDims))
    if (contains(cut.dims, dim))
      *next++ = dim;
  if (walk[0] >= 0 && contains(plan.reducedDims(), walk[0]))
    std::swap(walk[0], walk[1]);
  return walk;
}

void Planner::addMap(const Cut &cut, int output) {
  bool overRows = roles.kind == Roles::Kind::Rows;
  std::array<int64_t, 3> walk = chooseWalk(cut);
  SmallVector<int> inputs = map_to_vector(cut.inputs, [&](Value input) { return slotOf(input); });
  auto operands = map_to_vector(inputs, [&](int input) {
    const Slot &slot = plan.slots[input];
    return kernel::MapInput{slot.storage,
                            overRows && (walk[2] < 0 || !contains(slot.dims, walk[2]))};
  });

  auto reduce = cut.isFinal ? nullptr : cut.root.getDefiningOp<ReduceOp>();
  auto kind = !reduce                                  ? kernel::MapKind::Elementwise
              : contains(reducedDims(reduce), walk[2]) ? kernel::MapKind::ReduceLanes
                                                       : kernel::MapKind::ReduceD1;
  // Integers that the user gets are compared exactly, so their ties must fall the right way.
  TensorOp result = tensorOf(layer.getStore());
  bool isHigh = layer.getPrecise() ||
                (result.getBuffer() == Buffer::Outputs && !isFloat(result.getStorage()));
  auto map = kernel::MapOp::create(builder, kUnnamed, operands, plan.slots[output].storage, kind,
                                   reduce ? std::optional(convert(reduce.getKind())) : std::nullopt,
                                   isHigh);
  // A single number costs no time, and may be the scale by which a whole tensor is quantised.
  map.setExact(cut.dims == 0 && plan.slots[output].storage == Storage::F32);
  IRMapping values;
  values.map(cut.inputs, map.getBody().getArguments());
  auto body = OpBuilder::atBlockEnd(&map.getBody());
  for (Operation *op : cut.ops)
    body.clone(*op, values);
  kernel::YieldOp::create(body, layer.getLoc(),
                          values.lookup(reduce ? reduce.getValue() : cut.root));

  Stage &stage = addStage(Stage::Kind::Map, inputs, output, map);
  stage.dims |= cut.dims;
  stage.walk = walk;
  stage.gathers = reduce && roles.streamed != 0;
}

/// Sums that are stored as they are leave from where they gathered.
void Planner::addResult(const Cut &cut) {
  StoreOp store = layer.getStore();
  Slot result = sourced(valueSlot(cut.dims, Storage::F32), store);
  if (auto kept = slots.find(cut.root); kept != slots.end() && cut.ops.empty()) {
    Slot &slot = plan.slots[kept->second];
    if (slot.kind == Slot::Kind::Temporary && slot.storage == result.storage &&
        slot.dims == result.dims) {
      slot = result;
      plan.result = kept->second;
      return;
    }
  }
  plan.result = add(result);
  addMap(cut, plan.result);
}

void Planner::run() {
  plan.clearKernel = kernel::ClearOp::create(builder, kUnnamed).getOperation();
  if (ContractOp contract = contractionOf(layer))
    addProduct(contract);
  for (const Cut &cut : cutBody(layer, roles)) {
    if (cut.isFinal) {
      for (Value input : cut.inputs)
        slotOf(input);
      addResult(cut);
      continue;
    }
    DimSet varies = dims.at(cut.root);
    bool wide = layer.getPrecise() || varies != plan.allDims();
    int output = add(valueSlot(varies, storageOf(cut.root.getType(), wide)));
    addMap(cut, output);
    slots[cut.root] = output;
  }

  // Whatever does not lead to the gathering stage can wait for its last step.
  DenseSet<int> needed;
  for (Stage &stage : reverse(plan.stages)) {
    if (stage.gathers || needed.contains(stage.output))
      needed.insert_range(stage.inputs);
    else
      stage.isEpilogue = true;
  }
}

} // namespace

Plan::Plan(LayerOp layer)
    : costs(Target::of(layer).costs), sizes(layer.getSizes()), roles(*assignRoles(layer)) {
  Planner(*this, layer).run();
}
