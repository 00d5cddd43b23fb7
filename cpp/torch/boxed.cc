// Calls through libtorch's stack, and the operators in its dispatcher.
#include "torch/boxed.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/InferenceMode.h>
#include <c10/util/ScopeExit.h>

#include "torch/arguments.h"
#include "torch/gpu.h"

namespace gpubridge::libtorch {
namespace {

// `gpubridge::MAX_RANK`.
constexpr int64_t kMaxRank = 8;

const Gpu* gpu_half = nullptr;

const Gpu& gpu() {
  if (!gpu_half) throw Error(GPUBRIDGE_UNSUPPORTED, "turn on gpubridge's `cuda` feature");
  return *gpu_half;
}

rust::Slice<const uint8_t> bytes_of(const std::string& text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

void give_tensor(const at::Tensor& tensor, c10::Device device, Exchange& exchange) {
  if (!tensor.defined()) return exchange.push_number(Kind::None, 0);
  const auto dtype = detail::from_torch_type(tensor.scalar_type());
  if (!dtype || tensor.layout() != c10::kStrided || tensor.is_nested() || tensor.is_neg() ||
      tensor._is_zerotensor() || tensor.device() != device || tensor.dim() > kMaxRank) {
    return exchange.push_unsupported(bytes_of(
        c10::str("a ", tensor.toString(), " of rank ", tensor.dim(), " on ", tensor.device())));
  }
  // Memory that is not resizable was wrapped, not allocated, so someone else may have it.
  const bool is_exclusive =
      tensor.use_count() == 1 && tensor.storage().use_count() == 1 && tensor.storage().resizable();
  const auto address = reinterpret_cast<size_t>(tensor.const_data_ptr());
  const auto rank = static_cast<size_t>(tensor.dim());
  exchange.push_tensor(
      {address,
       static_cast<uint8_t>(*dtype),
       {tensor.sizes().data(), rank},
       {tensor.strides().data(), rank},
       reinterpret_cast<size_t>(c10::Storage(tensor.storage()).unsafeReleaseStorageImpl()),
       is_exclusive});
}

// `is_held` says that libtorch still has a container that the value is in.
void give(const c10::IValue& value, bool is_held, c10::Device device, Exchange& exchange) {
  if (value.isTensor()) {
    // A second reference marks it as shared.
    const at::Tensor held = is_held ? value.toTensor() : at::Tensor();
    give_tensor(value.toTensor(), device, exchange);
  } else if (value.isNone()) {
    exchange.push_number(Kind::None, 0);
  } else if (value.isBool()) {
    exchange.push_number(Kind::Bool, value.toBool());
  } else if (value.isInt()) {
    exchange.push_number(Kind::Int, value.toInt());
  } else if (value.isDouble()) {
    exchange.push_number(Kind::Float, c10::bit_cast<uint64_t>(value.toDouble()));
  } else if (value.isString()) {
    exchange.push_text(bytes_of(value.toStringRef()));
  } else if (value.isList() || value.isTuple()) {
    is_held |= value.use_count() > 1;
    const c10::ArrayRef<c10::IValue> items =
        value.isList() ? value.toListRef() : value.toTupleRef().elements().asArrayRef();
    for (const c10::IValue& item : items) give(item, is_held, device, exchange);
    exchange.fold_list(items.size());
  } else if (value.isGenericDict()) {
    is_held |= value.use_count() > 1;
    const c10::impl::GenericDict entries = value.toGenericDict();
    for (const auto& entry : entries) {
      give(entry.key(), is_held, device, exchange);
      give(entry.value(), is_held, device, exchange);
    }
    exchange.fold_dictionary(entries.size());
  } else {
    exchange.push_unsupported(bytes_of("a " + value.tagKind()));
  }
}

// What a thread's calls use in turn, so that a warm one allocates nothing. A call from within a
// call finds it empty.
class Workspace {
 public:
  Workspace() : spare_(spare()) {
    shells.swap(spare_.first);
    stack.swap(spare_.second);
  }
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace() {
    shells.swap(spare_.first);
    stack.swap(spare_.second);
  }

  std::vector<Shell> shells;
  ::torch::jit::Stack stack;

 private:
  using Spare = std::pair<std::vector<Shell>, ::torch::jit::Stack>;

  static Spare& spare() {
    thread_local Spare parts;
    return parts;
  }

  Spare& spare_;
};

class Operator final : public Boxed {
 public:
  explicit Operator(const c10::OperatorHandle& handle) : Boxed(handle.schema()), handle_(handle) {}

 private:
  void run(::torch::jit::Stack& stack, const Place&) const override { handle_.callBoxed(stack); }

  c10::OperatorHandle handle_;
};

}  // namespace

void run_at(const Place& place, c10::function_ref<void()> work) {
  try {
    const c10::InferenceMode inference;
    place.gpu < 0 ? work() : gpu().run(place, work);
  } catch (const c10::OutOfMemoryError& error) {
    throw Error(GPUBRIDGE_OUT_OF_MEMORY, error.what_without_backtrace());
  } catch (const c10::NotImplementedError& error) {
    throw Error(GPUBRIDGE_UNSUPPORTED, error.what_without_backtrace());
  } catch (const c10::Error& error) {
    throw Error(GPUBRIDGE_VENDOR, error.what_without_backtrace());
  }
}

rust::String Boxed::schema() const { return rust::String::lossy(c10::str(schema_)); }

bool Boxed::has_results() const {
  const std::vector<c10::Argument>& declared = schema_.returns();
  return schema_.is_varret() || !std::all_of(declared.begin(), declared.end(), is_written);
}

template <class Then>
void Boxed::with_arguments(const Request& request, const Exchange* exchange, Then&& then) const {
  run_at(request.place, [&] {
    Workspace workspace;
    Loans loans(workspace.shells, request, device_of(request.place.gpu), exchange);
    // Before the loans end, or they would seem to have been kept.
    const auto clear = c10::make_scope_exit([&] { workspace.stack.clear(); });
    ArgumentReader(schema_, request, loans).read_all(workspace.stack);
    then(workspace.stack, loans);
  });
}

void Boxed::check(const Request& request) const {
  with_arguments(request, nullptr, [](auto&, auto&) {});
}

void Boxed::call(const Request& request, Exchange& exchange) const {
  with_arguments(request, &exchange, [&](::torch::jit::Stack& stack, const Loans& loans) {
    run(stack, request.place);
    loans.check_layouts();
    const std::vector<c10::Argument>& declared = schema_.returns();
    for (size_t index = 0; index < stack.size(); ++index) {
      if (index >= declared.size() || !is_written(declared[index])) {
        give(stack[index], false, device_of(request.place.gpu), exchange);
      }
    }
  });
}

std::unique_ptr<Callable> find_operator(rust::Str name, rust::Str overload) {
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  const c10::OperatorName wanted{std::string(name), std::string(overload)};
  if (const auto handle = dispatcher.findSchema(wanted)) return std::make_unique<Operator>(*handle);

  std::vector<std::string> overloads;
  for (const c10::OperatorName& other : dispatcher.getAllOpNames()) {
    if (other.name == wanted.name) overloads.push_back(c10::toString(other));
  }
  std::sort(overloads.begin(), overloads.end());
  throw Error(GPUBRIDGE_NOT_FOUND,
              overloads.empty()
                  ? "libtorch has no such operator; names look like `aten::add.Tensor`, and an "
                    "extension's appear after `torch::load_library`"
                  : "there is no such overload; there are: " + c10::Join(", ", overloads));
}

void release_storage(size_t storage) {
  c10::intrusive_ptr<c10::StorageImpl>::reclaim(reinterpret_cast<c10::StorageImpl*>(storage));
}

void retain_pool(Place place) { gpu().retain_pool(place); }
void release_pool(Place place) { gpu().release_pool(place); }

bool register_gpu(const Gpu* gpu) {
  gpu_half = gpu;
  return true;
}

}  // namespace gpubridge::libtorch
