// Parses an ONNX file, and says what a file is that holds no model.

#include "frontend/ModelFile.h"

#include "frontend/Limits.h"
#include "support/Error.h"
#include "support/FileKind.h"
#include "support/Text.h"

#include "onnx/defs/parser.h"
#include "llvm/Support/MemoryBuffer.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>

#include <fstream>

namespace fs = std::filesystem;
using google::protobuf::io::CodedInputStream;

namespace deploy::frontend {

constexpr size_t kSniffedBytes = 128;
/// A subgraph lies three messages below its graph, and types nest a little further.
constexpr int kMaxMessageDepth = 4 * kMaxNesting;

[[noreturn]] static void refuseAsNotOnnx(std::string_view start) {
  auto instead = [](std::string_view what, std::string_view advice) {
    return InputError("this is {}, not an ONNX model; {}", what, advice);
  };
  constexpr std::string_view kExport = "export the model to ONNX, as with torch.onnx.export";
  constexpr std::string_view kConvert = "convert it, as with tf2onnx";
  constexpr std::string_view kIsInput = "such a file goes after --inputs";
  switch (identifyFile(start)) {
  case FileKind::Empty:
    throw InputError("the file is empty");
  case FileKind::Gguf:
    throw instead("a GGUF file", kExport);
  case FileKind::GitLfsPointer:
    throw instead("a Git LFS pointer", "fetch the model with `git lfs pull`");
  case FileKind::Gzip:
    throw instead("a gzip archive", "unpack it first");
  case FileKind::Hdf5:
    throw instead("an HDF5 file such as a Keras model", kConvert);
  case FileKind::Image:
    throw instead("an image", "name the .onnx file");
  case FileKind::Npy:
    throw instead("a NumPy array", kIsInput);
  case FileKind::OrtFormat:
    throw instead("ONNX Runtime's own format", "name the .onnx file that it was made from");
  case FileKind::Pickle:
    throw instead("a Python pickle such as a PyTorch checkpoint", kExport);
  case FileKind::Safetensors:
    throw instead("a safetensors file, with weights but no graph", kExport);
  case FileKind::TensorFlowLite:
    throw instead("a TensorFlow Lite model", kConvert);
  case FileKind::WebPage:
    throw instead("a web page", "download the raw file");
  case FileKind::Zip:
    throw start.find(".npy") != std::string_view::npos
        ? instead("a NumPy archive", kIsInput)
        : instead("a zip archive such as a PyTorch checkpoint", kExport);
  case FileKind::Unknown:
    break;
  }
  // A model starts with its field 1, the IR version.
  if (start.front() == '\x08')
    throw InputError("the ONNX model is truncated or damaged; export or download it again");
  throw InputError("this is not an ONNX model");
}

static void checkFileSize(uint64_t bytes) {
  if (bytes > kMaxModelFileBytes)
    throw InputError("the file has {} bytes, and the limit for an ONNX file is 2 GiB; save the "
                     "weights as external data",
                     bytes);
}

[[noreturn]] static void refuseNesting() {
  throw InputError("the model nests graphs more than {} deep, which is the limit", kMaxNesting);
}

//===----------------------------------------------------------------------===//
// The binary form
//===----------------------------------------------------------------------===//

namespace {
/// Two bytes of a file can take two hundred once they are parsed. So this walks the bytes first,
/// and holds nodes, tensors and nesting to their limits.
class Census {
public:
  explicit Census(std::string_view bytes)
      : input(reinterpret_cast<const uint8_t *>(bytes.data()), static_cast<int>(bytes.size())) {}

  /// Returns false if the bytes are damaged.
  bool take() { return walk(Message::Model, -1); }

private:
  enum class Message : uint8_t { Model, Function, Graph, Node, Attribute, Tensor, Other };

  static Message kindOfField(Message parent, uint32_t field);
  bool walk(Message message, int nesting);
  bool walkField(Message message, int nesting);

  CodedInputStream input;
  uint64_t nodes = 0;
  uint64_t tensors = 0;
};
} // namespace

Census::Message Census::kindOfField(Message parent, uint32_t field) {
  using enum Message;
  using namespace onnx;
  struct Row {
    Message parent;
    uint32_t field;
    Message child;
  };
  static constexpr auto kRows = std::to_array<Row>({
      {Model, ModelProto::kGraphFieldNumber, Graph},
      {Model, ModelProto::kFunctionsFieldNumber, Function},
      {Function, FunctionProto::kNodeFieldNumber, Node},
      {Graph, GraphProto::kNodeFieldNumber, Node},
      {Graph, GraphProto::kInitializerFieldNumber, Tensor},
      {Graph, GraphProto::kInputFieldNumber, Tensor},
      {Graph, GraphProto::kOutputFieldNumber, Tensor},
      {Graph, GraphProto::kValueInfoFieldNumber, Tensor},
      {Node, NodeProto::kAttributeFieldNumber, Attribute},
      {Attribute, AttributeProto::kGFieldNumber, Graph},
      {Attribute, AttributeProto::kGraphsFieldNumber, Graph},
  });
  for (const Row &row : kRows)
    if (row.parent == parent && row.field == field)
      return row.child;
  return Other;
}

bool Census::walk(Message message, int nesting) {
  enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kLengthDelimited = 2, kFixed32 = 5 };
  while (uint32_t tag = input.ReadTag()) {
    uint32_t type = tag & 7;
    uint64_t ignored = 0;
    bool isSound = type == kLengthDelimited ? walkField(kindOfField(message, tag >> 3), nesting)
                   : type == kVarint        ? input.ReadVarint64(&ignored)
                   : type == kFixed64       ? input.Skip(8)
                                            : type == kFixed32 && input.Skip(4);
    if (!isSound)
      return false;
  }
  return input.ConsumedEntireMessage();
}

bool Census::walkField(Message message, int nesting) {
  int bytes = 0;
  if (!input.ReadVarintSizeAsInt(&bytes))
    return false;
  if ((message == Message::Node || message == Message::Function) && ++nodes > kMaxNodes)
    throw InputError("the model has more than {} nodes, which is the limit", kMaxNodes);
  if (message == Message::Tensor && ++tensors > kMaxDeclaredTensors)
    throw InputError("the model declares more than {} tensors, which is the limit",
                     kMaxDeclaredTensors);
  if (message == Message::Graph && ++nesting > kMaxNesting)
    refuseNesting();
  if (message == Message::Tensor || message == Message::Other)
    return input.Skip(bytes);
  CodedInputStream::Limit outer = input.PushLimit(bytes);
  bool isSound = walk(message, nesting);
  input.PopLimit(outer);
  return isSound;
}

/// `input` reads the same as `bytes` holds.
static onnx::ModelProto parseBinary(std::string_view bytes, CodedInputStream input) {
  if (identifyFile(bytes) != FileKind::Unknown && !bytes.starts_with('\x08'))
    refuseAsNotOnnx(bytes.substr(0, kSniffedBytes));
  checkFileSize(bytes.size());
  onnx::ModelProto proto;
  input.SetRecursionLimit(kMaxMessageDepth);
  if (!Census(bytes).take() || !proto.ParseFromCodedStream(&input) || !proto.has_graph())
    refuseAsNotOnnx(bytes.substr(0, kSniffedBytes));
  return proto;
}

onnx::ModelProto parseModelBytes(std::string_view bytes) {
  checkFileSize(bytes.size());
  return parseBinary(bytes, CodedInputStream(reinterpret_cast<const uint8_t *>(bytes.data()),
                                             static_cast<int>(bytes.size())));
}

//===----------------------------------------------------------------------===//
// The text form
//===----------------------------------------------------------------------===//

/// libonnx's parser recurses as deep as the brackets nest.
static void checkBrackets(std::string_view text) {
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    char character = text[at];
    if (character == '#')
      at = std::min(text.find('\n', at), text.size());
    else if (character == '"')
      for (++at; at < text.size() && text[at] != '"';)
        at += text[at] == '\\' ? 2 : 1;
    else if (character == ')' || character == '}')
      --depth;
    else if ((character == '(' || character == '{') && ++depth > kMaxMessageDepth)
      refuseNesting();
  }
}

static onnx::ModelProto parseText(std::string_view text) {
  // Editors on Windows begin a file with one of these marks.
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    throw InputError("the text is UTF-16; save it as UTF-8");
  if (std::string_view mark = "\xEF\xBB\xBF"; text.starts_with(mark))
    text.remove_prefix(mark.size());
  checkFileSize(text.size());
  checkBrackets(text);
  onnx::ModelProto proto;
  try {
    if (auto status = onnx::OnnxParser::Parse(proto, std::string(text).c_str()); !status.IsOK())
      throw InputError("{}", printable(status.ErrorMessage()));
  } catch (const std::logic_error &) {
    throw InputError("the text has a number that its type cannot hold");
  }
  return proto;
}

onnx::ModelProto readModelFile(const fs::path &path) {
  std::error_code error;
  if (fs::is_directory(path, error))
    throw InputError("this is a folder; name the .onnx file in it");
  if (fs::is_other(path, error))
    throw InputError("this is a pipe or a device; save the model as a file");
  auto mapped = llvm::MemoryBuffer::getFile(path.string(), /*IsText=*/false,
                                            /*RequiresNullTerminator=*/false);
  if (!mapped)
    throw InputError("{}", mapped.getError().message());
  std::string_view bytes = (*mapped)->getBuffer();
  if (path.extension() == ".onnxtxt")
    return parseText(bytes);
  // Parsing from the mapping would hold the weights in memory twice.
  std::ifstream file(path, std::ios::binary);
  google::protobuf::io::IstreamInputStream stream(&file);
  return parseBinary(bytes, CodedInputStream(&stream));
}

} // namespace deploy::frontend
