// Lays coded weights out as the cores want them (kernel/Codes.h).

#include "midend/phases/CodedMatrix.h"

#include "midend/array/ArrayOps.h"
#include "xdna/numbers/Bf16.h"

#include "llvm/Support/Endian.h"

namespace deploy::tile {

using kernel::CodeFormat;
using kernel::kBlockSide;
using kernel::kUnitDepth;

namespace {

/// Writes one row's share of a unit. Codes and zero points both move down by half their range.
void encodeRow(uint8_t *unit, const nn::Codes &codes, CodeFormat format, int64_t row,
               int64_t first) {
  const int64_t lane = row % kBlockSide, rowBytes = format.blockBytes() / kBlockSide;
  const uint8_t signs = format.bits == 4 ? 0x88 : 0x80;
  for (int64_t run = 0; run < format.runs() && first + run * format.run < codes.depth; ++run) {
    int64_t step = first + run * format.run, blocks = format.run / kBlockSide;
    std::array<uint8_t, kUnitDepth> own;
    codes.copyCodes(row, step, {own.data(), size_t(blocks * rowBytes)});
    for (int64_t block = 0; block < blocks; ++block)
      for (int64_t byte = 0; byte < rowBytes; ++byte)
        unit[(run * blocks + block) * format.blockBytes() + lane * rowBytes + byte] =
            own[block * rowBytes + byte] ^ signs;

    float rest = xdna::keepFiniteInBf16(codes.scaleAt(row, step));
    for (int64_t part = 0; part < format.scaleParts(); ++part) {
      uint16_t bits = xdna::toBf16(rest);
      llvm::support::endian::write16le(
          unit + format.scalesOffset() +
              (run * format.scaleParts() + part) * CodeFormat::kScaleRowBytes + lane * sizeof bits,
          bits);
      rest -= xdna::fromBf16(bits);
    }
    if (format.hasZeroPoints)
      unit[format.zeroPointsOffset() + run * kBlockSide + lane] =
          uint8_t(codes.zeroPointAt(row, step) - codes.middle());
  }
}

} // namespace

int64_t codedMatrixBytes(const nn::Codes &codes, CodeFormat format) {
  return array::divideUp(codes.rows, kBlockSide) * array::divideUp(codes.depth, kUnitDepth) *
         format.unitBytes();
}

void encodeCodedMatrix(llvm::MutableArrayRef<uint8_t> bytes, const nn::Codes &codes,
                       CodeFormat format) {
  const int64_t groupBytes = array::divideUp(codes.rows, kBlockSide) * format.unitBytes();
  for (int64_t top = 0; top < codes.rows; top += kBlockSide) {
    uint8_t *unit = &bytes[top / kBlockSide * format.unitBytes()];
    for (int64_t first = 0; first < codes.depth; first += kUnitDepth)
      for (int64_t row = top; row < std::min(top + kBlockSide, codes.rows); ++row)
        encodeRow(unit + first / kUnitDepth * groupBytes, codes, format, row, first);
  }
}

} // namespace deploy::tile
