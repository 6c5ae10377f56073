// Walks a model by reflection, so that no place where ONNX allows a tensor is missed.
#include "python/ExternalFiles.h"

#include "onnx/onnx_pb.h"

namespace deploy::python {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

/// The parser limits how deep messages nest, and so this recursion.
static void collect(const Message &message, std::set<std::string> &files) {
  if (message.GetDescriptor() == onnx::TensorProto::descriptor()) {
    for (const auto &entry : static_cast<const onnx::TensorProto &>(message).external_data())
      if (entry.key() == "location")
        files.insert(entry.value());
    return;
  }
  const google::protobuf::Reflection &reflection = *message.GetReflection();
  std::vector<const FieldDescriptor *> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor *field : fields) {
    if (field->cpp_type() != FieldDescriptor::CPPTYPE_MESSAGE)
      continue;
    if (!field->is_repeated())
      collect(reflection.GetMessage(message, field), files);
    else
      for (int index = 0; index < reflection.FieldSize(message, field); ++index)
        collect(reflection.GetRepeatedMessage(message, field, index), files);
  }
}

std::optional<std::set<std::string>> externalFiles(std::string_view model) {
  onnx::ModelProto proto;
  if (!proto.ParseFromString(model) || !proto.has_graph())
    return std::nullopt;
  std::set<std::string> files;
  collect(proto, files);
  return files;
}

} // namespace deploy::python
