// Finds the maps that can share their code, since they differ only in constants.
#include "backend/kernels/map/Family.h"

#include "midend/kernel/MapCost.h"
#include "midend/kernel/Passes.h"

using namespace mlir;
using deploy::kernel::MapOp;

namespace deploy::backend {
namespace {

/// What one constant is in each member of a family.
using Column = std::vector<int32_t>;

struct Candidate {
  MapFamily family;
  SmallVector<arith::ConstantOp> constants;
  std::vector<Column> columns;
};

bool isFromConstant(Value value) {
  Operation *op = value.getDefiningOp();
  return isa_and_present<arith::ConstantOp>(op) ||
         (isa_and_present<arith::ExtFOp, arith::NegFOp>(op) && isFromConstant(op->getOperand(0)));
}

/// Gives each use of a constant its own, just before it, so that a body's shape does not depend on
/// which constants happen to be equal. Returns those that could be parameters, in order.
SmallVector<arith::ConstantOp> separateConstants(MapOp map) {
  SmallVector<arith::ConstantOp> constants;
  for (Operation &op : llvm::make_early_inc_range(map.getBody())) {
    if (op.getNumResults() == 1 && isFromConstant(op.getResult(0)))
      continue;
    for (OpOperand &first : op.getOpOperands())
      for (OpOperand *use = &first; use && isFromConstant(use->get());) {
        Operation *copy = OpBuilder(use->getOwner()).clone(*use->get().getDefiningOp());
        use->set(copy->getResult(0));
        use = copy->getNumOperands() == 0 ? nullptr : &copy->getOpOperand(0);
        // A shift or a mask is part of the code.
        if (!use && !isa<arith::ShLIOp, arith::ShRUIOp>(op) &&
            !copy->getResult(0).getType().isInteger(1))
          constants.push_back(cast<arith::ConstantOp>(copy));
      }
  }
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(map.getBody())))
    if (isOpTriviallyDead(&op))
      op.erase();
  return constants;
}

/// The map as text, without its name and with those constants zero.
std::string shapeOf(MapOp map, ArrayRef<arith::ConstantOp> constants) {
  IRMapping copies;
  OwningOpRef<MapOp> copy(cast<MapOp>(map->clone(copies)));
  copy->setSymName("map");
  (*copy)->removeAttr(kernel::kCompactAttribute);
  // The expansion has done what these ask for.
  copy->setHigh(false);
  copy->setExact(false);
  for (arith::ConstantOp constant : constants)
    copies.lookup(constant.getResult())
        .getDefiningOp<arith::ConstantOp>()
        .setValueAttr(Builder(map.getContext()).getZeroAttr(constant.getType()));
  std::string text;
  llvm::raw_string_ostream stream(text);
  (*copy)->print(stream, OpPrintingFlags().assumeVerified());
  return text;
}

/// The distinct columns that vary.
std::vector<Column> parametersOf(ArrayRef<Column> columns) {
  std::vector<Column> parameters;
  for (const Column &column : columns)
    if (!llvm::all_equal(column) && !llvm::is_contained(parameters, column))
      parameters.push_back(column);
  return parameters;
}

/// Fails if a call would then be too long.
bool tryToJoin(Candidate &candidate, MapOp member, ArrayRef<arith::ConstantOp> constants) {
  std::vector<Column> columns = candidate.columns;
  columns.resize(constants.size());
  for (auto [index, column] : llvm::enumerate(columns))
    column.push_back(constantBits(constants[index]->getResult(0)).value_or(0));
  if (parametersOf(columns).size() > maxParameters(member))
    return false;
  candidate.columns = std::move(columns);
  candidate.family.members.push_back({member});
  return true;
}

MapFamily finish(Candidate candidate) {
  MapFamily family = std::move(candidate.family);
  std::vector<Column> parameters = parametersOf(candidate.columns);
  for (auto [constant, column] : llvm::zip_equal(candidate.constants, candidate.columns))
    if (auto found = llvm::find(parameters, column); found != parameters.end())
      family.parameterOf[constant.getResult()] = found - parameters.begin();
  for (const Column &column : parameters)
    for (auto [member, value] : llvm::zip_equal(family.members, column))
      member.parameters.push_back(value);
  return family;
}

} // namespace

std::optional<int32_t> constantBits(Value value) {
  auto constant = value.getDefiningOp<arith::ConstantOp>();
  if (!constant)
    return std::nullopt;
  auto number = dyn_cast<FloatAttr>(constant.getValue());
  APInt bits = number ? number.getValue().bitcastToAPInt()
                      : cast<IntegerAttr>(constant.getValue()).getValue();
  return static_cast<int32_t>(bits.getSExtValue());
}

FailureOr<std::vector<MapFamily>> groupMaps(ArrayRef<MapOp> maps) {
  std::vector<Candidate> candidates;
  // Each shape has one family that is still open.
  llvm::StringMap<size_t> open;
  for (MapOp map : maps) {
    OwningOpRef<MapOp> expanded(map.clone());
    if (failed(kernel::expandMath(*expanded)))
      return failure();
    SmallVector<arith::ConstantOp> constants = separateConstants(*expanded);
    auto [entry, isNew] = open.try_emplace(shapeOf(*expanded, constants));
    if (!isNew && tryToJoin(candidates[entry->second], map, constants))
      continue;
    entry->second = candidates.size();
    Candidate &founded = candidates.emplace_back();
    founded.family.map = std::move(expanded);
    founded.constants = constants;
    tryToJoin(founded, map, constants);
  }
  std::vector<MapFamily> families;
  families.reserve(candidates.size());
  for (Candidate &candidate : candidates)
    families.push_back(finish(std::move(candidate)));
  return families;
}

} // namespace deploy::backend
