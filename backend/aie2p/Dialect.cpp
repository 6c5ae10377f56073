// The types and the verifiers of the aie2p dialect.

#include "backend/aie2p/Dialect.h"

#include "support/Error.h"
#include "xdna/isa/Assembly.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

static ParseResult parseInstructions(OpAsmParser &parser, ArrayAttr &instructions) {
  SmallVector<Attribute> list;
  ParseResult result = parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
    return failure(!list.emplace_back(deploy::aie2p::InstructionAttr::parse(parser, {})));
  });
  if (succeeded(result))
    instructions = parser.getBuilder().getArrayAttr(list);
  return result;
}

static void printInstructions(OpAsmPrinter &printer, Operation *, ArrayAttr instructions) {
  printer << "[";
  interleaveComma(instructions.getAsRange<deploy::aie2p::InstructionAttr>(), printer,
                  [&](auto instruction) { instruction.print(printer); });
  printer << "]";
}

#include "backend/aie2p/Aie2pDialect.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "backend/aie2p/Aie2pAttrs.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "backend/aie2p/Aie2pTypes.cpp.inc"
#define GET_OP_CLASSES
#include "backend/aie2p/Aie2pOps.cpp.inc"

namespace deploy::aie2p {

void Aie2pDialect::initialize() {
  addTypes<RegisterType>();
  addAttributes<InstructionAttr>();
  addOperations<
#define GET_OP_LIST
#include "backend/aie2p/Aie2pOps.cpp.inc"
      >();
}

Type Aie2pDialect::parseType(DialectAsmParser &parser) const {
  StringRef name;
  if (parser.parseKeyword(&name))
    return {};
  if (!isRegisterTypeName(name)) {
    parser.emitError(parser.getNameLoc(), "there is no register class '") << name << "'";
    return {};
  }
  return RegisterType::get(getContext(), name);
}

void Aie2pDialect::printType(Type type, DialectAsmPrinter &printer) const {
  printer << cast<RegisterType>(type).getName();
}

constexpr StringLiteral kSymbolMark = "#@";

isa::Instruction InstructionAttr::getInstruction() const {
  isa::Instruction instruction{getForm()};
  llvm::copy(getValues(), instruction.values.begin());
  return instruction;
}

std::string InstructionAttr::toAssembly(StringRef mark) const {
  std::string text = isa::toString(getInstruction());
  return getSymbol().empty() ? text : (text.substr(0, text.rfind('#')) + mark + getSymbol()).str();
}

Attribute InstructionAttr::parse(AsmParser &parser, Type) {
  SMLoc where = parser.getCurrentLocation();
  std::string text;
  if (parser.parseString(&text))
    return {};
  auto [head, symbol] = StringRef(text).split(kSymbolMark);
  try {
    return get(parser.getContext(),
               isa::parseInstruction(head.str() + (symbol.empty() ? "" : "#0")), symbol);
  } catch (const InputError &error) {
    parser.emitError(where, error.what());
    return {};
  }
}

void InstructionAttr::print(AsmPrinter &printer) const {
  printer.printString(toAssembly(kSymbolMark));
}

bool isRegister(Type type, StringRef name) {
  auto registerType = dyn_cast<RegisterType>(type);
  return registerType && registerType.getName() == name;
}

const isa::RegisterClass &RegisterType::getRegisterClass() const {
  return isa::getRegisterClass(getName());
}

int RegisterType::getUnitCount() const {
  return int(isa::registers()[getRegisterClass().members.front()].units.size());
}

int RegisterType::getBits() const {
  return isa::registers()[getRegisterClass().members.front()].bits;
}

LogicalResult FuncOp::verify() {
  Block *body = getBody();
  if (body->getNumArguments() != 1 || !isRegister(body->getArgument(0).getType(), "p"))
    return emitOpError("takes one argument, the script pointer");
  if (body->empty() || !mlir::isa<JumpOp>(body->back()))
    return emitOpError("must end with aie2p.jump");
  return success();
}

const Signature &InstOp::getSignature() { return *findSignature(getForm()); }

static LogicalResult verifyValues(InstOp op, StringRef noun, TypeRange types,
                                  ArrayRef<Signature::Value> expected) {
  if (types.size() != expected.size())
    return op.emitOpError() << op.getFormAttr() << " has " << expected.size() << " " << noun
                            << "s, not " << types.size();
  for (auto [index, type, value] : llvm::enumerate(types, expected))
    if (!isRegister(type, value.type))
      return op.emitOpError() << noun << " " << index << " of " << op.getFormAttr()
                              << " must be !aie2p." << value.type << ", not " << type;
  return success();
}

LogicalResult InstOp::verify() {
  const Signature *signature = findSignature(getForm());
  if (!signature)
    return emitOpError() << getFormAttr() << " names no form with a plain class for each operand";
  if (signature->form->control != isa::Control::None)
    return emitOpError("cannot branch; use aie2p.loop, aie2p.when or aie2p.jump");
  if (failed(verifyValues(*this, "input", getInputs().getTypes(), signature->inputs)) ||
      failed(verifyValues(*this, "result", getResultTypes(), signature->results)))
    return failure();

  size_t given = getImmediateValues().size() + (getSymbol() ? 1 : 0);
  if (given != signature->immediates.size())
    return emitOpError() << getFormAttr() << " has " << signature->immediates.size()
                         << " immediates, not " << given;
  for (auto [value, operand] : llvm::zip(getImmediateValues(), signature->immediates)) {
    const isa::ImmediateRange &range = signature->form->operands[operand].range;
    if (!range.contains(value))
      return emitOpError() << getFormAttr() << " takes multiples of " << range.step << " from "
                           << range.min << " to " << range.max << ", not " << value;
  }
  return success();
}

/// How many registers of type `part` make one of type `whole`; 0 if they do not.
static size_t countParts(RegisterType whole, RegisterType part) {
  static constexpr std::pair<StringRef, StringRef> kPairs[] = {
      {"l", "r"},   {"x", "w"},   {"y", "x"},  {"y", "w"}, {"cm", "bm"},
      {"dm", "cm"}, {"dm", "bm"}, {"ex", "x"}, {"ex", "e"}};
  if (!llvm::is_contained(kPairs, std::pair(whole.getName(), part.getName())))
    return 0;
  return whole.getUnitCount() / part.getUnitCount();
}

/// The parts of a block of bfp16 are its mantissas and its exponents.
static bool canBePart(RegisterType whole, size_t index, RegisterType part, RegisterType first) {
  return whole.getName() == "ex" ? part.getName() == (index == 0 ? "x" : "e") : part == first;
}

LogicalResult PartOp::verify() {
  size_t count = countParts(getWhole().getType(), getType());
  if (getIndex() >= count)
    return emitOpError() << getWhole().getType() << " has " << count << " parts of type "
                         << getType() << ", so none has index " << getIndex();
  if (!canBePart(getWhole().getType(), getIndex(), getType(), getType()))
    return emitOpError() << "expected another type for part " << getIndex();
  return success();
}

LogicalResult JoinOp::verify() {
  RegisterType part = typeOf(getParts().front());
  size_t count = countParts(getType(), part);
  if (getParts().size() != count)
    return emitOpError() << getType() << " has " << count << " parts of type " << part << ", not "
                         << getParts().size();
  for (auto [index, other] : llvm::enumerate(getParts()))
    if (!canBePart(getType(), index, typeOf(other), part))
      return emitOpError() << "expected another type for part " << index;
  return success();
}

static LogicalResult verifyCarried(Operation *op, ValueRange inits) {
  Block &body = op->getRegion(0).front();
  if (body.empty() || !mlir::isa<YieldOp>(body.back()))
    return op->emitOpError("must end with aie2p.yield");
  for (TypeRange types : {TypeRange(op->getResultTypes()), TypeRange(body.getArgumentTypes()),
                          TypeRange(body.back().getOperandTypes())})
    if (!llvm::equal(types, inits.getTypes()))
      return op->emitOpError() << "starts with (" << inits.getTypes() << ") but carries (" << types
                               << ")";
  return success();
}

LogicalResult LoopOp::verify() { return verifyCarried(*this, getInits()); }

LogicalResult WhenOp::verify() { return verifyCarried(*this, getInits()); }

LogicalResult CodeOp::verify() {
  for (Operation &op : *getBody())
    if (!mlir::isa<LabelOp, BundleOp>(op))
      return op.emitOpError("is neither a label nor a bundle");
  if (getBody()->empty() || !mlir::isa<BundleOp>(getBody()->back()))
    return emitOpError("must end with a bundle");
  return success();
}

} // namespace deploy::aie2p
