// A dynamically quantised model as a float one: its weights keep their values, and its activations
// are no longer rounded to bytes.
#pragma once

#include "frontend/Model.h"

namespace deploy::frontend {

/// Node for node the same model, with the same names. Nothing if no activation is rounded only for
/// products with constant weights.
std::optional<Model> withoutRounding(const Model &model);

/// The model with a relative error of up to `error` in each activation that it rounds, but for the
/// first. Nothing if it rounds fewer than two.
std::optional<Model> withErrorsBeforeRounding(const Model &model, float error);

} // namespace deploy::frontend
