// Compiles the shapes of one model, one at a time, or finds them in the cache.
#pragma once

#include "compiler/KnownInputs.h"
#include "compiler/ModelSession.h"
#include "midend/array/Lineage.h"

namespace deploy {

/// What one bundle is compiled for.
struct Instance {
  std::map<std::string, bundle::Shape> shapes;
  /// The inputs that decide sizes or branches.
  runtime::TensorMap pinned;

  /// Equal for equal instances, and for no others.
  std::string describe() const;
};

class ShapeCompiler {
public:
  /// All three must outlive it.
  ShapeCompiler(const frontend::Model &model, const std::string &name,
                const ModelSessionOptions &options)
      : model(model), name(name), options(options) {}

  /// The `inputs` are those of a run, and guide the precision. Throws as `deploy::compile` does.
  bundle::Bundle compile(const Instance &instance, const runtime::TensorMap &inputs);

  /// The same for the sizes and the pins that the options give.
  bundle::Bundle compileFixed();

private:
  std::string keyOf(const std::string &what);
  void warn(const std::string &message) const;

  const frontend::Model &model;
  const std::string &name;
  const ModelSessionOptions &options;
  std::string digest; ///< Of all that the shapes have in common.
  array::Lineage lineage;
};

} // namespace deploy
