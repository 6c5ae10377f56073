// A bundle made by hand, whose dispatch only copies, so that the runtime is tested without the
// compiler.
#pragma once

#include "bundle/Bundle.h"
#include "runtime/Session.h"
#include "support/File.h"

namespace deploy::runtime::test {

/// The input "x" is float32, 3x5 or 2x5, and lies on the device as bf16 with rows of 8. The outputs
/// are "y", which is x; "previous", the x of the last run; and "weights", the int32s 1 to 4.
struct CopyBundle {
  CopyBundle();
  /// Writes the bundle as it now stands, and returns its folder.
  std::filesystem::path write();

  bundle::Manifest manifest;
  bundle::Files files;
  TemporaryFolder folder;
};

/// The inputs with x = first, first + 1, ...
TensorMap countingInputs(float first, int64_t rows = 3);
std::vector<float> floatsOf(const Tensor &tensor);

/// The device of DEPLOY_DEVICE, opened once for all tests.
const Device &sharedDevice();

} // namespace deploy::runtime::test
