// An ONNX model in ONNX Runtime, on the CPU.
#include "runtime/OnnxSession.h"

#include "support/Error.h"
#include "support/Fork.h"
#include "support/Interrupt.h"
#include "support/Text.h"
#include "support/onnx/Environment.h"

#include <onnxruntime/core/session/onnxruntime_cxx_api.h>

#include <future>

namespace deploy::runtime {
namespace {

Ort::SessionOptions translate(const OnnxSession::Options &options) {
  Ort::SessionOptions result;
  result.SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
  result.SetGraphOptimizationLevel(options.optimize ? ORT_ENABLE_ALL : ORT_DISABLE_ALL);
  // Spinning workers would take the processor from whatever follows the segment.
  result.AddConfigEntry("session.intra_op.allow_spinning", "0");
  result.AddConfigEntry(
      options.hasExactProducts ? "session.disable_quant_qdq" : "session.x64quantprecision", "1");
  if (!options.dataFolder.empty())
    result.AddConfigEntry("session.model_external_initializers_file_folder_path",
                          options.dataFolder.c_str());
  if (!options.dataFile.empty()) {
    auto *data = const_cast<char *>(reinterpret_cast<const char *>(options.data.data()));
    result.AddExternalInitializersFromFilesInMemory({options.dataFile}, {data},
                                                    {options.data.size()});
  }
  return result;
}

ElementType tensorType(const Ort::TypeInfo &info, const std::string &name) {
  if (info.GetONNXType() == ONNX_TYPE_TENSOR)
    if (auto type = bundle::typeFromOnnx(info.GetTensorTypeAndShapeInfo().GetElementType()))
      return *type;
  throw InputError("{} is not a tensor of a supported element type", quote(name));
}

/// The result refers to the tensor's elements.
Ort::Value borrow(Tensor &tensor) {
  auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeCPU);
  return Ort::Value::CreateTensor(memory, tensor.bytes().data(), tensor.bytes().size(),
                                  tensor.shape().data(), tensor.shape().size(),
                                  static_cast<ONNXTensorElementDataType>(tensor.type()));
}

Tensor copy(const Ort::Value &value, const std::string &name) {
  ElementType type = tensorType(value.GetTypeInfo(), name);
  return {type,
          value.GetTensorTypeAndShapeInfo().GetShape(),
          {static_cast<const std::byte *>(value.GetTensorRawData()), value.GetTensorSizeInBytes()}};
}

std::vector<const char *> pointersTo(const std::vector<std::string> &names) {
  std::vector<const char *> pointers;
  pointers.reserve(names.size());
  for (const std::string &name : names)
    pointers.push_back(name.c_str());
  return pointers;
}

/// Returns `run(options)` from another thread, since only this one can tell when to stop it.
/// ONNX Runtime stops before its next node.
template <typename Run>
std::vector<Ort::Value> runInterruptibly(Run run) {
  Ort::RunOptions options;
  auto results = std::async(std::launch::async, [&] { return run(options); });
  while (results.wait_for(InterruptScope::kInterval) != std::future_status::ready)
    if (isInterrupted()) {
      options.SetTerminate();
      results.wait();
      throw Interrupted();
    }
  return results.get();
}

} // namespace

struct OnnxSession::Impl {
  Ort::Session session;
  std::vector<std::string> inputs = session.GetInputNames();
  std::vector<std::string> outputs = session.GetOutputNames();
  /// Whether the last run was too short to be worth a thread.
  bool isQuick = false;
  Birthplace birthplace;
};

OnnxSession::OnnxSession(std::span<const uint8_t> model, const Options &options) try {
  Ort::Env env = onnxEnvironment();
  impl = std::make_unique<Impl>(
      Impl{Ort::Session(env, model.data(), model.size(), translate(options))});
} catch (const Ort::Exception &error) {
  throw InputError("ONNX Runtime cannot load the graph: {}", printable(error.what()));
}

OnnxSession::OnnxSession(OnnxSession &&) noexcept = default;
OnnxSession::~OnnxSession() {
  if (impl && !impl->birthplace.isThisProcess())
    std::ignore = impl.release();
}

TensorMap OnnxSession::run(const TensorMap &values) try {
  std::vector<Tensor> converted;
  std::vector<Ort::Value> arguments;
  for (const std::string &name : impl->inputs) {
    auto value = values.find(name);
    if (value == values.end())
      throw InputError("the graph needs the input {}", quote(name));
    ElementType type = tensorType(impl->session.GetInputTypeInfo(arguments.size()), name);
    arguments.push_back(borrow(converted.emplace_back(value->second.convert(type))));
  }
  auto run = [&](const Ort::RunOptions &options) {
    return impl->session.Run(options, pointersTo(impl->inputs).data(), arguments.data(),
                             arguments.size(), pointersTo(impl->outputs).data(),
                             impl->outputs.size());
  };
  auto start = std::chrono::steady_clock::now();
  std::vector<Ort::Value> results = impl->isQuick ? run(Ort::RunOptions()) : runInterruptibly(run);
  impl->isQuick = std::chrono::steady_clock::now() - start < InterruptScope::kInterval;
  TensorMap outputs;
  for (size_t index = 0; index < results.size(); ++index)
    outputs.emplace(impl->outputs[index], copy(results[index], impl->outputs[index]));
  return outputs;
} catch (const Ort::Exception &error) {
  throw InputError("ONNX Runtime refused these inputs: {}", printable(error.what()));
}

} // namespace deploy::runtime
