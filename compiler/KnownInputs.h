// The inputs whose values the compiler is given.
#pragma once

#include "compiler/Compile.h"
#include "frontend/Model.h"
#include "frontend/Options.h"
#include "runtime/Tensor.h"

namespace deploy {

struct KnownInputs {
  /// Those of `--freeze`, of which only some become constants.
  runtime::TensorMap samples;
  std::string match; ///< Of those arrays to the inputs, unless their names are the same.
  runtime::TensorMap pinned;
  /// Those of the run that the one shape is compiled for. They are its first sample.
  runtime::TensorMap seen;

  /// Throws InputError.
  static KnownInputs read(const frontend::Model &model, const CompileOptions &options);
  frontend::ImportOptions forImport(const CompileOptions &options) const;
};

/// It shares the elements.
frontend::Tensor toFrontend(const runtime::Tensor &tensor);

/// The model's inputs without their shapes. Nothing if a bundle cannot take one of them.
std::optional<std::vector<bundle::TensorInfo>> inputsOf(const frontend::Model &model);

} // namespace deploy
