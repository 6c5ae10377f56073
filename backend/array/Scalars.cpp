// Finds the words that the host must rewrite for the value of a run-time scalar.

#include "backend/array/Scalars.h"

#include "backend/array/Pages.h"
#include "backend/array/Streams.h"
#include "midend/tiles/ir/TileOps.h"

#include "llvm/Support/Endian.h"

using namespace mlir;

namespace deploy::backend {

/// `lower` and `upper` are the same bytes for the values `value` - 1 and `value`.
static void compare(std::vector<bundle::Patch> &patches, std::optional<uint32_t> stream,
                    ArrayRef<uint8_t> lower, ArrayRef<uint8_t> upper, int64_t value,
                    size_t offset = 0) {
  using llvm::support::endian::read32le;
  for (size_t at = 0; at + xdna::kWordBytes <= upper.size(); at += xdna::kWordBytes)
    if (uint32_t word = read32le(&upper[at]), scale = word - read32le(&lower[at]); scale != 0)
      patches.push_back({stream, offset + at, word - scale * uint32_t(value), scale});
}

ScalarValues largestValuesIn(func::FuncOp function) {
  ScalarValues values;
  for (auto scalar : function.getOps<tile::ScalarOp>())
    values[scalar.getName()] = int64_t(scalar.getMost());
  return values;
}

std::vector<bundle::RunTimeScalar> findPatches(func::FuncOp function,
                                               ArrayRef<CoreProgram> programs,
                                               ArrayRef<Dispatch> dispatches,
                                               MutableArrayRef<uint8_t> constants) {
  size_t firstPage = constants.size();
  for (auto phase : function.getOps<array::PhaseOp>())
    for (int64_t address : phase.getPage().value_or(ArrayRef<int64_t>()))
      firstPage = std::min<size_t>(firstPage, address);
  std::vector<bundle::RunTimeScalar> scalars;
  for (auto op : function.getOps<tile::ScalarOp>()) {
    auto most = int64_t(op.getMost());
    bundle::RunTimeScalar &scalar = scalars.emplace_back(op.getName().str(), op.getLeast(), most);
    ScalarValues values = largestValuesIn(function);
    // A task cannot run more often than it does for the largest value.
    values[op.getName()] = most - 1;
    for (auto [index, lower] : llvm::enumerate(writeStreams(function, programs, values)))
      compare(scalar.patches, index, lower.stream, dispatches[index].stream, most);
    // A Repeat of one pass would be left out of its page, which has the same length otherwise.
    values[op.getName()] = most + 1;
    MutableArrayRef<uint8_t> pages = constants.drop_front(firstPage);
    const std::vector<uint8_t> lower = pages;
    (void)writePages(function, programs, values, constants);
    compare(scalar.patches, std::nullopt, lower, pages, most + 1, firstPage);
    llvm::copy(lower, pages.begin());
  }
  return scalars;
}

} // namespace deploy::backend
