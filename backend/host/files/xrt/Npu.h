// Drives the NPU through XRT: one design, its instruction streams and its five buffers.
#pragma once

#include "Tensor.h"

#include <xrt/experimental/xrt_xclbin.h>
#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_hw_context.h>
#include <xrt/xrt_kernel.h>

#include <algorithm>
#include <array>
#include <emmintrin.h>
#include <fstream>
#include <map>

namespace host {

class Npu {
public:
  enum Buffer { Inputs, Outputs, Constants, Scratch, State, BufferCount };

  /// Where a tensor lies. The offset is in bytes, and the strides are in elements.
  struct Place {
    Buffer buffer;
    std::size_t offset;
    Shape strides;
  };

  Npu(const std::string &bundle, unsigned index) : bundle(bundle), device(index) {
    xrt::uuid design = device.register_xclbin(xrt::xclbin(readFile("network.xclbin")));
    kernel = xrt::kernel(xrt::hw_context(device, design), "MLIR_AIE");
  }

  /// The buffer starts with the file, if there is one, and the rest is zeros.
  void allocate(Buffer buffer, std::size_t bytes, const std::string &file = "") {
    std::vector<char> contents = file.empty() ? std::vector<char>() : readFile(file);
    contents.resize(std::max<std::size_t>(bytes, 1)); // XRT has no empty buffers.
    buffers[buffer] = upload(contents, xrt::bo::flags::host_only, kFirstBuffer + int(buffer));
  }

  void fill(Buffer buffer, std::size_t offset, std::size_t bytes, std::uint32_t pattern) {
    auto *memory = buffers[buffer].map<std::uint8_t *>();
    for (std::size_t at = offset; at < offset + bytes; ++at)
      memory[at] = pattern >> (at % 4 * 8);
    sync(buffers[buffer], XCL_BO_SYNC_BO_TO_DEVICE);
  }

  void loadStream(const std::string &file) {
    streams[file] = upload(readFile(file), xrt::bo::flags::cacheable, kStream);
  }

  template <typename Stored, typename T>
  void write(const Tensor<T> &tensor, const Place &place) {
    // The NPU and the host's caches are not coherent. Only the inputs are the host's alone.
    if (place.buffer != Inputs)
      sync(buffers[place.buffer], XCL_BO_SYNC_BO_FROM_DEVICE);
    const T *source = tensor.values.data();
    walk(tensor.shape, place.strides, 0, elementsAt<Stored>(place),
         [&](Stored &element) { element = convert<Stored>(*source++); });
    sync(buffers[place.buffer], XCL_BO_SYNC_BO_TO_DEVICE);
  }

  void dispatch(const std::string &file) {
    xrt::bo &stream = streams.at(file);
    xrt::run run = kernel(kRunStream, stream, std::uint32_t(stream.size() / 4), buffers[Inputs],
                          buffers[Outputs], buffers[Constants], buffers[Scratch], buffers[State]);
    if (ert_cmd_state state = run.wait(kWaitLimit); state != ERT_CMD_STATE_COMPLETED)
      throw std::runtime_error("the dispatch ended in XRT's state " + std::to_string(state));
  }

  template <typename T, typename Stored>
  Tensor<T> read(const Shape &shape, const Place &place) {
    sync(buffers[place.buffer], XCL_BO_SYNC_BO_FROM_DEVICE);
    Tensor<T> tensor(shape);
    T *target = tensor.values.data();
    walk(shape, place.strides, 0, elementsAt<Stored>(place),
         [&](Stored element) { *target++ = convert<T>(element); });
    return tensor;
  }

  template <typename T, typename Stored>
  Tensor<T> constant(const Shape &shape, const std::string &file) const {
    std::vector<char> bytes = readFile(file);
    return fromBytes<T, Stored>(shape, bytes.data(), bytes.size());
  }

private:
  // The kernel's arguments are an opcode, the stream, its length in words, then the buffers.
  static constexpr std::uint64_t kRunStream = 3;
  static constexpr int kStream = 1, kFirstBuffer = 3;
  /// The driver itself ends a dispatch that is stuck for 2 s.
  static constexpr std::chrono::milliseconds kWaitLimit{20000};

  std::vector<char> readFile(const std::string &name) const {
    std::ifstream file(bundle + "/" + name, std::ios::binary | std::ios::ate);
    std::vector<char> bytes(file ? std::size_t(file.tellg()) : 0);
    if (!file.seekg(0).read(bytes.data(), bytes.size()))
      throw std::invalid_argument("cannot read " + bundle + "/" + name);
    return bytes;
  }

  /// XRT flushes the host's caches without a fence, so a load could overtake the flush.
  static void sync(xrt::bo &object, xclBOSyncDirection direction) {
    _mm_mfence();
    object.sync(direction);
    _mm_mfence();
  }

  xrt::bo upload(const std::vector<char> &contents, xrt::bo::flags flags, int argument) {
    xrt::bo object(device, contents.size(), flags, kernel.group_id(argument));
    std::copy(contents.begin(), contents.end(), object.map<char *>());
    sync(object, XCL_BO_SYNC_BO_TO_DEVICE);
    return object;
  }

  template <typename Stored>
  Stored *elementsAt(const Place &place) {
    return reinterpret_cast<Stored *>(buffers[place.buffer].map<char *>() + place.offset);
  }

  /// Visits the elements in row-major order.
  template <typename Stored, typename Visitor>
  static void walk(const Shape &shape, const Shape &strides, std::size_t axis, Stored *first,
                   const Visitor &visit) {
    if (axis == shape.size())
      return visit(*first);
    for (std::int64_t index = 0; index < shape[axis]; ++index)
      walk(shape, strides, axis + 1, first + index * strides[axis], visit);
  }

  std::string bundle;
  xrt::device device;
  xrt::kernel kernel;
  std::array<xrt::bo, BufferCount> buffers;
  std::map<std::string, xrt::bo> streams;
};

} // namespace host
