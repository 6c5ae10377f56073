// deploy_compile._native: the runtime's API for Python. __init__.py gives it its public form.
#include "runtime/Session.h"
#include "support/File.h"

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>

namespace py = pybind11;
using namespace deploy;
using namespace deploy::runtime;

namespace {

using ReleaseGil = py::call_guard<py::gil_scoped_release>;

/// `array` is contiguous and in the machine's byte order.
Tensor fromArray(const py::array &array) {
  auto name = array.dtype().attr("name").cast<std::string>();
  std::optional<ElementType> type = bundle::parseTypeName(name);
  if (!type)
    throw InputError("arrays of {} are not supported", name);
  return {*type,
          Shape(array.shape(), array.shape() + array.ndim()),
          {static_cast<const std::byte *>(array.data()), size_t(array.nbytes())}};
}

py::array toArray(const Tensor &tensor) {
  if (tensor.type() == ElementType::BFloat16)
    py::module_::import("ml_dtypes");
  return {py::dtype(std::string(bundle::typeName(tensor.type()))), tensor.shape(),
          tensor.bytes().data()};
}

void bindValues(py::module_ &module) {
  py::class_<Tensor>(module, "Tensor").def(py::init(&fromArray)).def("numpy", &toArray);
  py::class_<TensorInfo>(module, "TensorInfo", "An input or output of a model.")
      .def_readonly("name", &TensorInfo::name)
      .def_readonly("shape", &TensorInfo::shape)
      .def_property_readonly("dtype",
                             [](const TensorInfo &info) { return bundle::typeName(info.type); });
  py::class_<RunStatistics>(module, "RunStatistics", "What a run cost. Times are in microseconds.")
      .def_readonly("dispatches", &RunStatistics::dispatches)
      .def_readonly("time_us", &RunStatistics::deviceUs)
      .def_readonly("time_is_estimate", &RunStatistics::isEstimate)
      .def_readonly("wall_us", &RunStatistics::wallUs);
  py::class_<RunResult>(module, "RunResult")
      .def_readonly("outputs", &RunResult::outputs)
      .def_readonly("statistics", &RunResult::statistics);
}

void bindSessions(py::module_ &module) {
  py::class_<Device>(module, "Device", "An open NPU or the emulator, which sessions can share.")
      .def(py::init([](const std::string &name, std::optional<uint64_t> jitter) {
             return Device::open(name, {.jitterSeed = jitter});
           }),
           py::arg("name") = "", py::kw_only(), py::arg("jitter") = py::none())
      .def_static("list", &Device::list, "The names of this machine's devices.")
      .def_property_readonly("name", &Device::name)
      .def_property_readonly("is_emulator", &Device::isEmulator)
      .def("__str__", &Device::name);
  py::class_<Session>(module, "Session")
      .def(py::init<const std::filesystem::path &, const Device &>(), ReleaseGil())
      .def("reset_state", &Session::resetState, ReleaseGil())
      .def("inputs", &Session::inputs, py::return_value_policy::copy)
      .def("outputs", &Session::outputs, py::return_value_policy::copy)
      .def(
          "run", [](Session &session, const TensorMap &inputs) { return session.run(inputs); },
          ReleaseGil());
}

} // namespace

PYBIND11_MODULE(_native, module) {
  module.attr("version") = DEPLOY_VERSION;
  module.def("program_folder", &programFolder);
  py::register_exception<InputError>(module, "InputError", PyExc_ValueError);
  py::register_exception<DeviceError>(module, "DeviceError", PyExc_RuntimeError);
  bindValues(module);
  bindSessions(module);
}
