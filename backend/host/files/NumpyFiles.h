// Reads what numpy.savez, numpy.save and `deploy-run --outputs` write. It does not decompress.
#pragma once

#include "Tensor.h"

#include <fstream>
#include <iterator>
#include <regex>
#include <sstream>

namespace host {

struct NumpyArray {
  std::string name;
  std::string type; ///< As "f4".
  Shape shape;
  std::string bytes;

  template <typename T>
  Tensor<T> as() const {
    using Reader = Tensor<T> (*)(const Shape &, const char *, std::size_t);
    const std::pair<const char *, Reader> readers[] = {
        {"f2", fromBytes<T, Float16>},       {"f4", fromBytes<T, float>},
        {"f8", fromBytes<T, double>},        {"V2", fromBytes<T, BFloat16>},
        {"i1", fromBytes<T, std::int8_t>},   {"i2", fromBytes<T, std::int16_t>},
        {"i4", fromBytes<T, std::int32_t>},  {"i8", fromBytes<T, std::int64_t>},
        {"u1", fromBytes<T, std::uint8_t>},  {"u2", fromBytes<T, std::uint16_t>},
        {"u4", fromBytes<T, std::uint32_t>}, {"u8", fromBytes<T, std::uint64_t>},
        {"b1", fromBytes<T, std::uint8_t>}};
    for (const auto &[code, read] : readers)
      if (type == code)
        return read(shape, bytes.data(), bytes.size());
    throw std::invalid_argument("the element type " + type + " is not supported");
  }
};

class NumpyFile {
public:
  explicit NumpyFile(const std::string &path) : path(path) {
    std::ifstream file(path, std::ios::binary);
    if (!file)
      fail("it cannot be read");
    data.assign(std::istreambuf_iterator<char>(file), {});
    if (data.compare(0, 2, "PK") != 0)
      readArray("");
    while (data.compare(position, 4, "PK\3\4") == 0)
      readZipEntry();
  }

  /// The array of that name or, if there is none, the one at that index.
  const NumpyArray &find(const std::string &name, std::size_t index) const {
    for (const NumpyArray &array : arrays)
      if (array.name == name + ".npy")
        return array;
    if (index >= arrays.size())
      fail("it has too few arrays");
    return arrays[index];
  }

private:
  [[noreturn]] void fail(const std::string &why) const {
    throw std::invalid_argument(path + ": " + why);
  }

  std::string take(std::size_t count) {
    if (count > data.size() - position)
      fail("it is cut short");
    position += count;
    return data.substr(position - count, count);
  }

  std::size_t takeUint16() {
    std::string bytes = take(2);
    return std::uint8_t(bytes[0]) | std::uint8_t(bytes[1]) << 8;
  }

  /// A ZIP local file header, then the entry.
  void readZipEntry() {
    take(8);
    if (takeUint16() != 0)
      fail("it is compressed; save it with numpy.savez");
    take(16);
    std::size_t nameBytes = takeUint16(), extraBytes = takeUint16();
    std::string name = take(nameBytes);
    take(extraBytes);
    readArray(name);
  }

  void readArray(const std::string &name) {
    if (take(8).compare(0, 7, "\x93NUMPY\1") != 0)
      fail("it is not an .npz or .npy file");
    std::string header = take(takeUint16());
    static const std::regex pattern(
        R"('descr': '[<|](\w(\d))', 'fortran_order': False, 'shape': \(([\d, ]*)\))");
    std::smatch match;
    if (!std::regex_search(header, match, pattern))
      fail("only little-endian numeric arrays in C order can be read");
    NumpyArray array = {name, match[1], {}, {}};
    std::istringstream sizes(match[3]);
    for (std::int64_t size = 0; sizes >> size; sizes.ignore())
      array.shape.push_back(size);
    array.bytes = take(elementCount(array.shape) * std::stoi(match[2]));
    arrays.push_back(std::move(array));
  }

  std::string path, data;
  std::size_t position = 0;
  std::vector<NumpyArray> arrays;
};

} // namespace host
