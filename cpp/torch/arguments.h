// Rust's arguments as libtorch's, by a schema's types and defaults.
#pragma once

#include <c10/util/bit_cast.h>

#include "torch/boxed.h"
#include "torch/loans.h"

namespace gpubridge::libtorch {

class ArgumentReader {
 public:
  ArgumentReader(const c10::FunctionSchema& schema, const Request& request, Loans& loans)
      : schema_(schema),
        request_(request),
        loans_(loans),
        next_(request.items.data()),
        end_(next_ + request.items.size()) {}

  void read_all(::torch::jit::Stack& stack) {
    const std::vector<c10::Argument>& parameters = schema_.arguments();
    while (next_ != end_ && next_->kind != Kind::Keyword) {
      if (stack.size() == parameters.size()) refuse("there are too many arguments");
      append(stack, parameters[stack.size()]);
    }
    const size_t by_position = stack.size();
    c10::SmallVector<size_t, 8> by_name;
    while (next_ != end_) {
      if (next_->kind != Kind::Keyword) refuse("an argument with no name follows a `Keyword`");
      const size_t index = find(text(*next_++));
      const c10::Argument& parameter = parameters[index];
      if (index < by_position || std::count(by_name.begin(), by_name.end(), index) > 0) {
        refuse("`", parameter.name(), "` is given twice");
      }
      by_name.push_back(index);
      while (stack.size() < index) stack.emplace_back();
      if (index == stack.size()) {
        append(stack, parameter);
      } else {
        stack[index] = read(parameter, *parameter.type());
      }
    }
    for (size_t index = by_position; index < parameters.size(); ++index) {
      if (index == stack.size()) {
        stack.push_back(default_of(parameters[index]));
      } else if (std::count(by_name.begin(), by_name.end(), index) == 0) {
        stack[index] = default_of(parameters[index]);
      }
    }
  }

 private:
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    throw Error(GPUBRIDGE_INVALID_ARGUMENT, c10::str(parts..., "; the schema is ", schema_));
  }

  std::string_view text(const Item& item) const {
    return {reinterpret_cast<const char*>(request_.text.data()) + item.start, item.len};
  }

  size_t find(std::string_view keyword) const {
    for (size_t index = schema_.arguments().size(); index-- > 0;) {
      if (schema_.arguments()[index].name() == keyword) return index;
    }
    refuse("there is no parameter `", keyword, "`");
  }

  c10::IValue default_of(const c10::Argument& parameter) const {
    if (!parameter.default_value()) refuse("`", parameter.name(), "` is missing");
    // A factory would otherwise make its tensor on the CPU, whichever stream it was called on.
    const auto* optional = parameter.type()->castRaw<c10::OptionalType>();
    if (optional && optional->getElementType()->kind() == c10::TypeKind::DeviceObjType) {
      return device_of(request_.place.gpu);
    }
    return *parameter.default_value();
  }

  const at::TensorBase& lend(const c10::Argument& parameter, const Item& item) {
    if (!item.is_writable && is_written(parameter)) {
      refuse("`", parameter.name(), "` is written, so pass it as `&mut`");
    }
    return loans_.lend(item);
  }

  // Most arguments are plain tensors, which are made in place.
  void append(::torch::jit::Stack& stack, const c10::Argument& parameter) {
    if (next_->kind == Kind::Tensor && parameter.type()->kind() == c10::TypeKind::TensorType) {
      stack.emplace_back(lend(parameter, *next_++));
    } else {
      stack.push_back(read(parameter, *parameter.type()));
    }
  }

  c10::IValue read(const c10::Argument& parameter, const c10::Type& type) {
    using c10::TypeKind;
    const TypeKind wanted = type.kind();
    if (wanted == TypeKind::OptionalType && next_->kind != Kind::None) {
      return read(parameter, *type.containedType(0));
    }
    if (wanted == TypeKind::ListType && next_->kind == Kind::Int && parameter.N()) {
      // As in `stride=2` for `int[2] stride`.
      return std::vector<int64_t>(*parameter.N(), static_cast<int64_t>(next_++->word));
    }
    const Item& item = *next_++;
    const auto integer = static_cast<int64_t>(item.word);
    const bool is_scalar = wanted == TypeKind::NumberType;
    switch (item.kind) {
      case Kind::None:
        if (wanted == TypeKind::OptionalType || wanted == TypeKind::NoneType) return {};
        break;
      case Kind::Bool:
        if (wanted == TypeKind::BoolType || is_scalar) return item.word != 0;
        break;
      case Kind::Int:
        if (wanted == TypeKind::IntType || wanted == TypeKind::SymIntType || is_scalar) {
          return integer;
        }
        if (wanted == TypeKind::FloatType) return static_cast<double>(integer);
        break;
      case Kind::Float:
        if (wanted == TypeKind::FloatType || is_scalar) return c10::bit_cast<double>(item.word);
        break;
      case Kind::DType:
        if (wanted == TypeKind::IntType) return detail::kTorchTypes[item.word];
        break;
      case Kind::Text:
        if (wanted == TypeKind::StringType) return std::string(text(item));
        if (wanted == TypeKind::DeviceObjType) return c10::Device(std::string(text(item)));
        break;
      case Kind::Tensor:
        if (wanted == TypeKind::TensorType) return lend(parameter, item);
        break;
      case Kind::List:
        if (wanted == TypeKind::ListType) return read_list(parameter, type, item.len);
        if (wanted == TypeKind::TupleType && type.containedTypeSize() == item.len) {
          return read_tuple(parameter, type);
        }
        break;
      case Kind::Keyword:
        break;
    }
    constexpr const char* kNames[] = {"None",     "a bool",   "an integer", "a float",  "a dtype",
                                      "a string", "a tensor", "a list",     "a keyword"};
    refuse("`", parameter.name(), "` needs ", type.str(), ", not ",
           kNames[static_cast<size_t>(item.kind)]);
  }

  c10::IValue read_list(const c10::Argument& parameter, const c10::Type& type, size_t len) {
    const c10::TypePtr element = type.containedType(0);
    c10::impl::GenericList list(element);
    list.reserve(len);
    while (list.size() < len) list.push_back(read(parameter, *element));
    return list;
  }

  c10::IValue read_tuple(const c10::Argument& parameter, const c10::Type& type) {
    std::vector<c10::IValue> items;
    for (const c10::TypePtr& each : type.containedTypes()) items.push_back(read(parameter, *each));
    return c10::ivalue::Tuple::create(std::move(items));
  }

  const c10::FunctionSchema& schema_;
  const Request& request_;
  Loans& loans_;
  const Item* next_;
  const Item* const end_;
};

}  // namespace gpubridge::libtorch
