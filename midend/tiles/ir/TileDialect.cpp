// The types and attributes of the tile dialect, and the syntax of its ops.

#include "midend/tiles/ir/TileOps.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace deploy::tile {

/// A dimension is written as d0, d1 and so on.
static ParseResult readDim(AsmParser &parser, StringRef word, SmallVectorImpl<int64_t> &dims) {
  if (uint8_t dim = 0; word.consume_front("d") && !word.getAsInteger(10, dim))
    return dims.push_back(dim), success();
  return parser.emitError(parser.getCurrentLocation(), "expected a dimension such as d0");
}

static ParseResult parseFactor(AsmParser &parser, int64_t &factor) {
  return succeeded(parser.parseOptionalStar()) ? parser.parseInteger(factor) : success();
}

/// What may follow an axis's first dimension: `* 2 + d3 * 4`.
static ParseResult parseWindow(AsmParser &parser, Window &window) {
  if (parseFactor(parser, window.stride))
    return failure();
  if (failed(parser.parseOptionalPlus()))
    return success();
  StringRef word;
  SmallVector<int64_t> taps;
  if (parser.parseKeyword(&word) || readDim(parser, word, taps))
    return failure();
  window.tap = taps.front();
  return parseFactor(parser, window.dilation);
}

static Attribute parseAxisAfterBracket(AsmParser &parser) {
  SmallVector<int64_t> dims;
  int64_t granule = 1;
  bool repeats = false;
  Window window;
  for (StringRef word; succeeded(parser.parseOptionalKeyword(&word));) {
    if (word == "repeats")
      repeats = true;
    else if (word == "by"
                 ? failed(parser.parseInteger(granule))
                 : readDim(parser, word, dims) || (dims.size() == 1 && parseWindow(parser, window)))
      return {};
  }
  return parser.parseRSquare() ? Attribute()
                               : AxisAttr::get(parser.getContext(), dims, granule, repeats,
                                               window.tap, window.stride, window.dilation);
}

Attribute AxisAttr::parse(AsmParser &parser, Type) {
  return parser.parseLSquare() ? Attribute() : parseAxisAfterBracket(parser);
}

void AxisAttr::print(AsmPrinter &printer) const {
  SmallVector<std::string> words;
  for (int64_t dim : getDims())
    words.push_back("d" + std::to_string(dim));
  auto times = [](int64_t factor) { return factor == 1 ? "" : " * " + std::to_string(factor); };
  if (getTap() >= 0)
    words.front() += times(getStride()) + " + d" + std::to_string(getTap()) + times(getDilation());
  if (getRepeats())
    words.emplace_back("repeats");
  if (getGranule() != 1)
    words.push_back("by " + std::to_string(getGranule()));
  printer << "[" << llvm::join(words, " ") << "]";
}

static ParseResult parseAxes(OpAsmParser &parser, ArrayAttr &axes) {
  SmallVector<Attribute> list;
  while (succeeded(parser.parseOptionalLSquare()))
    if (!list.emplace_back(parseAxisAfterBracket(parser)))
      return failure();
  axes = parser.getBuilder().getArrayAttr(list);
  return success();
}

static void printAxes(OpAsmPrinter &printer, Operation *, ArrayAttr axes) {
  for (auto axis : axes.getAsRange<AxisAttr>())
    axis.print(printer);
}

/// A map stands where it is used, and not behind an alias.
static ParseResult parseMap(OpAsmParser &parser, AffineMapAttr &attribute) {
  AffineMap map;
  if (parser.parseAffineMap(map))
    return failure();
  attribute = AffineMapAttr::get(map);
  return success();
}

static void printMap(OpAsmPrinter &printer, Operation *, AffineMapAttr map) {
  printer.getStream() << map.getValue();
}

/// `at [d0: %i, d2: %k]`, or nothing.
static ParseResult parseSteps(OpAsmParser &parser, DenseI64ArrayAttr &attribute,
                              SmallVectorImpl<OpAsmParser::UnresolvedOperand> &steps) {
  SmallVector<int64_t> dims;
  auto parseOne = [&] {
    StringRef word;
    return failure(parser.parseKeyword(&word) || readDim(parser, word, dims) ||
                   parser.parseColon() || parser.parseOperand(steps.emplace_back()));
  };
  if (succeeded(parser.parseOptionalKeyword("at")) &&
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseOne))
    return failure();
  attribute = parser.getBuilder().getDenseI64ArrayAttr(dims);
  return success();
}

static void printSteps(OpAsmPrinter &printer, Operation *, DenseI64ArrayAttr dims,
                       OperandRange steps) {
  if (steps.empty())
    return;
  printer << " at [";
  interleaveComma(llvm::zip(dims.asArrayRef(), steps), printer, [&](auto step) {
    printer << "d" << std::get<0>(step) << ": " << std::get<1>(step);
  });
  printer << "]";
}

} // namespace deploy::tile

#include "midend/tiles/ir/TileDialect.cpp.inc"
#include "midend/tiles/ir/TileEnums.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "midend/tiles/ir/TileTypes.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "midend/tiles/ir/TileAttrs.cpp.inc"

#define GET_OP_CLASSES
#include "midend/tiles/ir/TileOps.cpp.inc"

void deploy::tile::TileDialect::initialize() {
  addTypes<
#define GET_TYPEDEF_LIST
#include "midend/tiles/ir/TileTypes.cpp.inc"
      >();
  addAttributes<
#define GET_ATTRDEF_LIST
#include "midend/tiles/ir/TileAttrs.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "midend/tiles/ir/TileOps.cpp.inc"
      >();
}
