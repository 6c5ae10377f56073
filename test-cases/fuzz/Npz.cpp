// The target for tensor files: .npz, and the .npy and .pb files that the same reader takes.
#include "runtime/check/Npy.h"
#include "runtime/check/TensorFiles.h"
#include "support/File.h"
#include "test-cases/fuzz/Target.h"
#include "xdna/formats/Bytes.h"

#include <zlib.h>

namespace deploy::fuzz {
namespace {

using namespace runtime;

void parseNpz(std::span<const uint8_t> file) {
  for (const auto &[name, tensor] : parseTensorFile("file", file)) {
    Tensor again = parseNpy(formatNpy(tensor));
    require(again.shape() == tensor.shape(), "an array is read back in its shape");
    for (ElementType type : {ElementType::BFloat16, ElementType::Int64})
      tensor.convert(type);
  }
}

/// Sets the CRC of each entry that is not compressed. The offsets are those of PKWARE's APPNOTE.
void repairNpz(std::span<uint8_t> file) try {
  const xdna::ByteReader zip(file, "archive");
  std::string_view text = asText(file);
  for (size_t entry = 0; (entry = text.find("PK\1\2", entry + 1)) != text.npos;) {
    size_t local = zip.get(entry + 42);
    size_t start = local + 30 + zip.get<uint16_t>(local + 26) + zip.get<uint16_t>(local + 28);
    std::span<const uint8_t> data = zip.slice(start, zip.get(entry + 20));
    if (zip.get<uint16_t>(entry + 10) != 0)
      continue;
    auto crc = static_cast<uint32_t>(crc32_z(0, data.data(), data.size()));
    for (size_t at : {entry + 16, local + 14})
      std::memcpy(&file[at], &crc, sizeof crc);
  }
} catch (const InputError &) {
  // The archive is too damaged for its CRCs to matter.
  return;
}

/// scripts/fuzz.py adds files that NumPy and ONNX write.
std::vector<Bytes> npzSeeds() {
  std::vector<NamedTensor> arrays = {{"x", Tensor::of<float>({2, 3}, {1, 2, 3, 4, 5, 6})},
                                     {"ids", Tensor::of<int64_t>({}, {7})},
                                     {"none", Tensor(ElementType::Bool, {0, 4})}};
  TemporaryFolder folder;
  writeNpz(folder.path() / "seed.npz", arrays);
  std::vector<Bytes> files = {readFile(folder.path() / "seed.npz")};
  for (const NamedTensor &array : arrays)
    files.push_back(formatNpy(array.tensor));
  return files;
}

} // namespace

Target npzTarget() { return {"npz", parseNpz, npzSeeds, repairNpz}; }

} // namespace deploy::fuzz
