// The graph that ONNX Runtime shows to a provider, as a model of ours.

#pragma once

#include "frontend/Model.h"

#include <onnxruntime/core/session/onnxruntime_cxx_api.h>

#include <set>

namespace deploy::provider {

struct HostGraph {
  enum class Weights : bool {
    /// The model is then valid only as long as the host's graph is.
    Borrowed,
    Copied
  };

  /// Throws InputError or Ort::Exception.
  static HostGraph read(Ort::ConstGraph graph, Weights weights);

  /// Its nodes give values of the same names as the host's do.
  frontend::Model model;
  /// The initializers in whose place a run may give other values.
  std::set<std::string> defaults;
};

/// Of the values that are not left out.
std::vector<std::string> namesOf(const std::vector<Ort::ConstValueInfo> &values);

/// The stem of the model's file, if there is one.
std::string nameOf(Ort::ConstGraph graph);

} // namespace deploy::provider
