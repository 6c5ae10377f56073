// The attributes of the array dialect.

#include "midend/array/ArrayOps.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace deploy;
using namespace deploy::array;

#include "midend/array/ArrayDialect.cpp.inc"
#include "midend/array/ArrayEnums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "midend/array/ArrayAttrs.cpp.inc"

void ArrayDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "midend/array/ArrayAttrs.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "midend/array/ArrayOps.cpp.inc"
      >();
}

FailureOr<DenseI64ArrayAttr> array::parseIntegers(AsmParser &parser) {
  if (Attribute integers = DenseI64ArrayAttr::parse(parser, Type()))
    return cast<DenseI64ArrayAttr>(integers);
  return failure();
}

Attribute ChannelAttr::parse(AsmParser &parser, Type) {
  SMLoc where = parser.getCurrentLocation();
  int column = 0, row = 0, index = 0;
  if (parser.parseLess() || parser.parseLParen() || parser.parseInteger(column) ||
      parser.parseComma() || parser.parseInteger(row) || parser.parseRParen())
    return {};
  bool reads = succeeded(parser.parseOptionalKeyword("mm2s"));
  if ((!reads && parser.parseKeyword("s2mm")) || parser.parseInteger(index) ||
      parser.parseGreater())
    return {};
  return parser.getChecked<ChannelAttr>(where, parser.getContext(), column, row, reads, index);
}

void ChannelAttr::print(AsmPrinter &printer) const {
  printer << "<(" << getColumn() << ", " << getRow() << ") " << (getReads() ? "mm2s " : "s2mm ")
          << getIndex() << ">";
}

LogicalResult ChannelAttr::verify(function_ref<InFlightDiagnostic()> emitError, int column, int row,
                                  bool, int index) {
  xdna::TileId tile{column, row};
  if (!tile.exists() || index < 0 || index >= xdna::limits(tile.kind()).channels)
    return emitError() << "the array has no channel " << index << " at (" << column << ", " << row
                       << ")";
  return success();
}

LogicalResult DescriptorAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                     std::optional<Buffer>, int64_t, int64_t,
                                     DenseI64ArrayAttr dimensions, DenseI64ArrayAttr iteration,
                                     std::optional<int>, std::optional<int>, ScalarTermAttr,
                                     ScalarTermAttr) {
  int64_t most = 2 * static_cast<int64_t>(xdna::Descriptor().dimensions.size());
  if ((dimensions && (dimensions.size() % 2 != 0 || dimensions.size() > most)) ||
      (iteration && iteration.size() != 2))
    return emitError() << "expected up to " << most / 2
                       << " pairs of a size and a step as dimensions, and one as iteration";
  return success();
}

xdna::Descriptor DescriptorAttr::toHardware(xdna::TileKind kind, std::optional<int> next) const {
  const xdna::TileLimits &limits = xdna::limits(kind);
  xdna::Descriptor result;
  result.address = limits.ownMemoryAddress + getAddress();
  result.lengthWords = getWords();
  result.next = next;
  if (DenseI64ArrayAttr pairs = getDimensions()) {
    // The length ends the outermost dimension, which therefore has no size.
    for (int64_t i = 0; i < pairs.size(); i += 2)
      result.dimensions[i / 2] = {.size = i + 2 == pairs.size() ? 0 : uint32_t(pairs[i]),
                                  .stepWords = uint32_t(pairs[i + 1])};
  }
  if (DenseI64ArrayAttr pair = getIteration())
    result.iteration = {.size = uint32_t(pair[0]), .stepWords = uint32_t(pair[1])};
  if (std::optional<int> lock = getAcquire())
    result.acquire = {limits.ownLockId + *lock, -1};
  if (std::optional<int> lock = getRelease())
    result.release = {limits.ownLockId + *lock, 1};
  return result;
}
