// The reference for the numerics check: ONNX Runtime on the original model, in float32.
#pragma once

#include "runtime/OnnxSession.h"
#include "runtime/check/SampleInputs.h"

namespace onnx {
class ModelProto;
} // namespace onnx

namespace deploy::runtime {

struct ReferenceOptions {
  /// The serialised model. Its path then only names it, and the folder of its external data.
  std::optional<std::string_view> bytes;
  /// Values of the main graph to give as further outputs.
  std::vector<std::string> exposed;
  /// Float results of nodes, to which a run can add an error.
  std::vector<std::string> disturbed;
  /// The inputs that the compiler has made constants of. Every run gets these values.
  TensorMap frozen;
  /// External data that lies in memory, and its name in the model. It is needed only at first.
  std::string dataFile;
  std::span<const uint8_t> data;
};

class Reference {
public:
  /// Throws InputError.
  explicit Reference(const std::filesystem::path &model, const ReferenceOptions &options = {});
  /// For a model that is parsed already. `options.bytes` is not used.
  Reference(onnx::ModelProto model, const std::filesystem::path &path,
            const ReferenceOptions &options);

  /// Outputs that the model declares as f16 or bf16 come as float32. `errors` are added to those of
  /// the disturbed values that they are named after. Throws InputError.
  TensorMap run(const TensorMap &inputs, const TensorMap &errors = {});

  /// The graph's own inputs, in order.
  const std::vector<std::string> &inputNames() const { return graphInputs; }
  const TensorMap &frozenInputs() const { return frozen; }

  const InputHints &inputHints() const { return hints; }

private:
  std::optional<OnnxSession> session;
  std::vector<std::string> graphInputs;
  std::vector<std::string> disturbed;
  TensorMap frozen;
  InputHints hints;
};

} // namespace deploy::runtime
