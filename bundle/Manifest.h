// What `manifest.json` says about a compiled model. docs/bundle-format.md describes the JSON.
#pragma once

#include "bundle/ElementType.h"

#include <array>
#include <map>
#include <variant>

namespace deploy::bundle {

/// Raised only by a change that an older reader would misread; readers skip unknown keys. A
/// bundle is written with the lowest version that can say it: 2 if it has scalars, and else 1.
constexpr int kFormatVersion = 2;

constexpr const char *kManifestFile = "manifest.json";
constexpr const char *kXclbinFile = "network.xclbin";
constexpr const char *kReportFile = "report.html";
/// In a decoder's bundle, the tokenizer and the settings that lay beside the model.
constexpr const char *kTextFolder = "text";

/// The buffers that every dispatch receives, in argument order.
enum class BufferId : uint8_t { Inputs, Outputs, Constants, Scratch, State };
constexpr size_t kBufferCount = 5;

/// "inputs", "outputs", "constants", "scratch" or "state".
std::string_view bufferName(BufferId id);

/// A range that is filled with a repeated little-endian word. Byte `i` of the buffer gets byte
/// `i % 4` of the pattern.
struct Fill {
  uint64_t offsetBytes = 0;
  uint64_t bytes = 0;
  uint32_t pattern = 0;
};

/// A device buffer, shared by all variants and steps. It is set up once, when a session opens:
/// the file goes to offset 0, then the fills are applied. All else is zero, except in the scratch
/// buffer, where it is undefined.
struct Buffer {
  uint64_t bytes = 0;
  std::string file; ///< Empty if there is none. It may be shorter than the buffer.
  std::vector<Fill> fills;
  /// For the constants: the rising offsets at which parts begin that may lie anywhere, from 0 on.
  /// Bundles that run by turns can share those that are equal. Empty if it is all one.
  std::vector<uint64_t> pieces;
};

/// A tensor as the model's user sees it.
struct TensorInfo {
  std::string name;
  ElementType type = ElementType::Float32;
  Shape shape;
};

/// Where a dispatch finds or leaves a tensor. The host converts between `tensor.type` and
/// `storage`, and touches only the tensor's own elements.
struct Binding {
  TensorInfo tensor;
  BufferId buffer = BufferId::Inputs;
  uint64_t offsetBytes = 0;
  ElementType storage = ElementType::BFloat16;
  std::vector<int64_t> strides; ///< In elements of `storage`, one a dimension, none negative.
  /// For an input that reaches the matrix multiplier, where a NaN would become a number.
  bool refusesNan = false;
  /// For an input of indices, which count from either end: the size of their axis, or of each axis
  /// in turn.
  std::vector<int64_t> indexLimits;
};

/// A run of stream operations that does the work of some ONNX nodes, for faults and profiles.
struct Layer {
  std::string name;
  std::vector<std::string> nodes;
  uint32_t firstOperation = 0;
  uint32_t operationCount = 0;
  double estimateUs = 0;     ///< The compiler's estimate, with the costs that it planned for.
  double slowEstimateUs = 0; ///< The same with the slow costs. 0 in a bundle that lacks it.
};

/// An instruction stream: one dispatch.
struct Stream {
  std::string file;
  std::vector<Layer> layers;
};

/// A little-endian word that becomes `base + scale * value`, modulo 2^32.
struct Patch {
  /// The index of one of the step's streams, or nothing for the constants buffer.
  std::optional<uint32_t> stream;
  uint64_t offsetBytes = 0;
  uint32_t base = 0, scale = 0;
};

/// A value with one integer, which decides a loop's count or a copy's offset in a dispatch.
struct RunTimeScalar {
  std::string name;
  int64_t least = 0, most = 0;
  std::vector<Patch> patches;
};

/// The host writes `inputs` and the patches of `scalars`, dispatches each stream in order, and
/// reads `outputs`. A tensor may have several input bindings.
struct NpuStep {
  std::vector<Stream> streams;
  std::vector<Binding> inputs;
  std::vector<Binding> outputs;
  std::vector<RunTimeScalar> scalars;
};

/// An ONNX model that ONNX Runtime runs. `inputs` and `outputs` are those of its graph. A value
/// is converted if the graph declares another element type for it.
struct CpuStep {
  std::string file;
  /// The file that the graph's external data lies in, or empty. The graph names it by this name.
  std::string dataFile;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  /// The graph multiplies no uint8 by an int8, which ONNX Runtime gets wrong on some processors.
  bool hasExactProducts = false;
};

using Step = std::variant<CpuStep, NpuStep>;

/// A value known at compile time. The file holds its elements, dense and little-endian.
struct Constant {
  TensorInfo tensor;
  std::string file;
};

/// The model at one set of input shapes. Values pass by name: a run starts with `inputs` and
/// `constants`, each step adds its outputs, and `outputs` are picked from the lot. So an output
/// that is an input or a constant needs no step.
struct Variant {
  std::map<std::string, int64_t> dims; ///< The symbolic sizes that were fixed.
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<Constant> constants;
  /// For an output that is a copy of another value: the output's name to that value's.
  std::map<std::string, std::string> aliases;
  std::vector<Step> steps;
  /// Tensors in the state buffer, which dispatches keep from run to run without the host.
  std::vector<Binding> state;
};

enum class NodeDevice : uint8_t { Npu, Cpu, Folded };

/// "npu", "cpu" or "folded".
std::string_view deviceName(NodeDevice device);

/// Where one node of the ONNX graph runs.
struct Placement {
  std::string name;
  std::string op;
  NodeDevice device = NodeDevice::Npu;
  std::string reason; ///< Why it is on the CPU.
  /// Its multiply-adds and other steps in the last variant, on the NPU and on the CPU.
  double npuOperations = 0, cpuOperations = 0;
  /// It is a product, a convolution or a recurrence on the CPU.
  bool isHeavyOnCpu = false;
  /// That work is known only at run time, and is not among `cpuOperations`.
  bool isUncounted = false;
};

// The inputs of a decoder's step: int64 [1, T], a scalar, and after some encoders [1, S].
constexpr const char *kTokensInput = "input_ids";
constexpr const char *kPastLengthInput = "past_length";
constexpr const char *kEncoderMaskInput = "encoder_attention_mask";
/// It ends the name of a step's state that is a cache: [heads, tokens, a key and its value].
constexpr const char *kCacheSuffix = "#cache";

/// Marks a bundle whose variants are the steps of a decoder, for ever more tokens. The first takes
/// one token, and it alone has an output, the logits.
struct Decoding {
  /// The most tokens that the cache holds.
  int64_t context = 0;
  /// The last variant is an encoder instead, whose results stay on the device.
  bool hasEncoder = false;
  /// The tokens that end a text, and the one with which a decoder begins after its encoder.
  std::vector<int64_t> endTokens;
  std::optional<int64_t> startToken;
};

/// A symbolic size that may be anything in a range. A run takes variants in which it is larger, or
/// with `splits` of any size, and their `dims` say which those are.
struct SizeRange {
  std::string name;
  int64_t least = 0, most = 0;
  /// By tensor: the axes that have this size.
  std::map<std::string, std::vector<int64_t>> inputAxes, outputAxes;
  /// Its indices do not affect each other, so several runs may share them.
  bool splits = false;
  /// Otherwise inputs are filled up with zeros, or with the value that they have here.
  std::map<std::string, double> padding;
};

/// What the model's file says about itself.
struct ModelMetadata {
  /// By the names that ONNX Runtime has for them, such as "producer_name". None is empty.
  std::map<std::string, std::string> fields;
  /// Its `metadata_props`.
  std::map<std::string, std::string> custom;
};

/// The value of a compiler option.
using OptionValue = std::variant<bool, int64_t, std::string, std::vector<std::string>>;

struct Manifest {
  std::string compilerVersion = DEPLOY_VERSION;
  std::string target = "xdna2";
  std::string name; ///< The model's name: the stem of its file.
  std::map<std::string, OptionValue> options;
  std::array<Buffer, kBufferCount> buffers;
  /// At least one. The JSON's top-level `inputs` and `outputs` repeat those of the first.
  std::vector<Variant> variants;
  std::vector<Placement> placement;
  /// File name to hexadecimal digest. `writeBundle` fills it in.
  std::map<std::string, std::string> sha256;
  std::optional<Decoding> decoding;
  /// At most one splits.
  std::vector<SizeRange> ranges;
  ModelMetadata metadata;

  Buffer &buffer(BufferId id) { return buffers[static_cast<size_t>(id)]; }
  const Buffer &buffer(BufferId id) const { return buffers[static_cast<size_t>(id)]; }
};

/// The bytes from a binding's offset to the end of its last element.
uint64_t extentBytes(const Binding &binding);

/// What the compiler estimates for a variant's layers, without the launches.
double estimateUsOf(const Variant &variant);

/// Throws InputError unless every binding and fill lies within its buffer, every value is defined
/// before its use, and every file has a digest and a name that stays within the bundle.
void validate(const Manifest &manifest);

std::string toJson(const Manifest &manifest);
/// Parses and validates. Throws InputError, also for a newer format.
Manifest parseManifest(std::string_view json);

} // namespace deploy::bundle
