// Builds, parses, prints and verifies the ops of the `kernel` dialect.
#include "midend/kernel/Kernel.h"

#include "midend/kernel/Codes.h"

#include "midend/kernel/KernelDialect.cpp.inc"
#include "midend/kernel/KernelEnums.cpp.inc"
#define GET_OP_CLASSES
#include "midend/kernel/KernelOps.cpp.inc"

using namespace mlir;

namespace deploy::kernel {

void KernelDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "midend/kernel/KernelOps.cpp.inc"
      >();
}

Type widenedType(MLIRContext *context, Storage storage) {
  return isFloat(storage) ? Type(Float32Type::get(context)) : IntegerType::get(context, 32);
}

CodedProduct CodedMatmulOp::getProduct() {
  return {{int64_t(getBits()), int64_t(getRun()), getSplitScales(), getZeroPoints()},
          getSplitLhs(),
          getFine(),
          getIsShort()};
}

LogicalResult CodedMatmulOp::verify() {
  if (!getProduct().codes.isValid())
    return emitOpError("expected 4 or 8 bits, in runs of 16 or 32");
  return success();
}

LogicalResult PackOp::verify() {
  if (!isFloat(getSource()))
    return emitOpError("expects a source of bf16 or f32, found ") << stringifyEnum(getSource());
  if (getBoth() && (getLow() || getTransposed()))
    return emitOpError("expects neither `low` nor `transposed` beside `both`");
  return success();
}

PackedParts PackOp::getParts() {
  return getBoth() ? PackedParts::Both : getLow() ? PackedParts::Low : PackedParts::High;
}

LogicalResult TransposeOp::verify() {
  if (getBits() != 8 && getBits() != 16)
    return emitOpError("expects elements of 8 or 16 bits, found ") << getBits();
  return success();
}

static void setMapProperties(Builder &builder, OperationState &state, StringRef name,
                             ArrayRef<MapInput> inputs, Storage result, MapKind kind,
                             std::optional<Combiner> combiner, bool high) {
  MLIRContext *context = builder.getContext();
  auto &properties = state.getOrAddProperties<MapOp::Properties>();
  properties.sym_name = builder.getStringAttr(name);
  properties.kind = MapKindAttr::get(context, kind);
  properties.combiner = combiner ? CombinerAttr::get(context, *combiner) : nullptr;
  properties.input_storage = builder.getDenseI32ArrayAttr(llvm::map_to_vector(
      inputs, [](MapInput input) { return static_cast<int32_t>(input.storage); }));
  properties.input_is_scalar = builder.getDenseBoolArrayAttr(
      llvm::map_to_vector(inputs, [](MapInput input) { return input.isScalar; }));
  properties.result_storage = StorageAttr::get(context, result);
  properties.high = high ? builder.getUnitAttr() : nullptr;
}

void MapOp::build(OpBuilder &builder, OperationState &state, StringRef name,
                  ArrayRef<MapInput> inputs, Storage result, MapKind kind,
                  std::optional<Combiner> combiner, bool high) {
  setMapProperties(builder, state, name, inputs, result, kind, combiner, high);
  Block &body = state.addRegion()->emplaceBlock();
  for (MapInput input : inputs)
    body.addArgument(widenedType(builder.getContext(), input.storage), state.location);
}

SmallVector<MapInput> MapOp::getInputs() {
  SmallVector<MapInput> inputs;
  for (auto [storage, isScalar] : llvm::zip(getInputStorage(), getInputIsScalar()))
    inputs.push_back({static_cast<Storage>(storage), isScalar});
  return inputs;
}

Value MapOp::getYielded() { return getBody().getTerminator()->getOperand(0); }

template <typename Enum>
static ParseResult parseEnum(OpAsmParser &parser, StringRef expected, Enum &value) {
  SMLoc location = parser.getCurrentLocation();
  StringRef keyword;
  if (parser.parseKeyword(&keyword))
    return failure();
  std::optional<Enum> parsed = symbolizeEnum<Enum>(keyword);
  if (!parsed)
    return parser.emitError(location, "expected ") << expected << ", found '" << keyword << "'";
  value = *parsed;
  return success();
}

ParseResult MapOp::parse(OpAsmParser &parser, OperationState &state) {
  StringAttr name;
  MapKind kind{};
  std::optional<Combiner> combiner;
  if (parser.parseSymbolName(name) || parseEnum(parser, "a kind of map", kind))
    return failure();
  if (kind != MapKind::Elementwise && parseEnum(parser, "add, max or min", combiner.emplace()))
    return failure();

  SmallVector<OpAsmParser::Argument> arguments;
  SmallVector<MapInput> inputs;
  auto parseInput = [&]() -> ParseResult {
    MapInput &input = inputs.emplace_back();
    if (parser.parseArgument(arguments.emplace_back()) || parser.parseColon())
      return failure();
    input.isScalar = succeeded(parser.parseOptionalKeyword("scalar"));
    if (parseEnum(parser, "a storage type", input.storage))
      return failure();
    arguments.back().type = widenedType(parser.getContext(), input.storage);
    return success();
  };
  Storage result{};
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren, parseInput) ||
      parser.parseArrow() || parseEnum(parser, "a storage type", result))
    return failure();
  bool high = succeeded(parser.parseOptionalKeyword("high"));
  setMapProperties(parser.getBuilder(), state, name, inputs, result, kind, combiner, high);
  if (succeeded(parser.parseOptionalKeyword("exact")))
    state.getOrAddProperties<Properties>().exact = parser.getBuilder().getUnitAttr();
  return failure(parser.parseOptionalAttrDictWithKeyword(state.attributes) ||
                 parser.parseRegion(*state.addRegion(), arguments));
}

void MapOp::print(OpAsmPrinter &printer) {
  printer << ' ';
  printer.printSymbolName(getSymName());
  printer << ' ' << stringifyEnum(getKind());
  if (std::optional<Combiner> combiner = getCombiner())
    printer << ' ' << stringifyEnum(*combiner);
  printer << " (";
  SmallVector<MapInput> inputs = getInputs();
  llvm::interleaveComma(getBody().getArguments(), printer, [&](BlockArgument argument) {
    MapInput input = inputs[argument.getArgNumber()];
    printer << argument << (input.isScalar ? ": scalar " : ": ") << stringifyEnum(input.storage);
  });
  printer << ") -> " << stringifyEnum(getResultStorage()) << (getHigh() ? " high" : "")
          << (getExact() ? " exact" : "");
  printer.printOptionalAttrDictWithKeyword((*this)->getAttrs(), getAttributeNames());
  printer << ' ';
  printer.printRegion(getRegion(), /*printEntryBlockArgs=*/false);
}

static LogicalResult verifyInputs(MapOp map) {
  size_t count = map.getBody().getNumArguments();
  if (map.getInputStorage().size() != count || map.getInputIsScalar().size() != count)
    return map.emitOpError("expects a description of each of its ") << count << " inputs";
  if (count > kMaxMapInputs)
    return map.emitOpError("expects at most ") << kMaxMapInputs << " inputs, found " << count;
  for (auto [input, argument] : llvm::zip(map.getInputs(), map.getBody().getArguments())) {
    if (!symbolizeStorage(static_cast<uint32_t>(input.storage)))
      return map.emitOpError("has no storage type for input ") << argument.getArgNumber();
    if (input.isScalar && elementBytes(input.storage) != 4)
      return map.emitOpError("expects a scalar input of f32 or i32, found ")
             << stringifyEnum(input.storage);
    Type expected = widenedType(map.getContext(), input.storage);
    if (argument.getType() != expected)
      return map.emitOpError("expects an argument of type ")
             << expected << ", found " << argument.getType();
  }
  return success();
}

LogicalResult MapOp::verifyRegions() {
  if (failed(verifyInputs(*this)))
    return failure();
  bool reduces = getKind() != MapKind::Elementwise;
  if (reduces != getCombiner().has_value())
    return emitOpError("expects a combiner if it reduces, and only then");
  if (reduces && elementBytes(getResultStorage()) != 4)
    return emitOpError("expects a reduction's result to be f32 or i32, found ")
           << stringifyEnum(getResultStorage());
  if (!isa<YieldOp>(getBody().getTerminator()))
    return emitOpError("expects its body to end with kernel.yield");
  Type expected = widenedType(getContext(), getResultStorage());
  if (getYielded().getType() != expected)
    return emitOpError("expects its body to yield ")
           << expected << ", found " << getYielded().getType();
  return success();
}

} // namespace deploy::kernel
