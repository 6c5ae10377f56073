// The reference for the numerics check: ONNX Runtime on the original model, in float32.
#pragma once

#include "runtime/OnnxSession.h"
#include "runtime/check/SampleInputs.h"

namespace deploy::runtime {

class Reference {
public:
  /// Throws InputError.
  explicit Reference(const std::filesystem::path &model);

  /// Outputs that the model declares as f16 or bf16 come as float32. Throws InputError.
  TensorMap run(const TensorMap &inputs) { return session->run(inputs); }

  /// For each of `inputs` that the graph uses as an index, the size that it indexes.
  IndexBounds indexBounds(std::span<const bundle::TensorInfo> inputs) const;

private:
  /// A tensor whose elements index `axis` of the tensor `table`.
  struct Lookup {
    std::string table;
    int64_t axis = 0;
  };

  std::optional<OnnxSession> session;
  std::multimap<std::string, Lookup> lookups;
  std::map<std::string, Shape> tableShapes;
};

} // namespace deploy::runtime
