// Our memory as at::Tensors.
#pragma once

#include <ATen/core/TensorBase.h>
#include <c10/util/SmallVector.h>

#include "gpubridge/bridge/src/ffi/torch.rs.h"
#include "gpubridge/detail/torch_types.h"

namespace gpubridge::libtorch {

// The tensors of one call. Making an at::Tensor costs more than a small operator's arithmetic, so
// each thread points the same few at one call's memory after another's. One that libtorch has kept
// is left to it, and from then on keeps the memory alive.
class Loans {
 public:
  // Without an exchange, nothing may keep a tensor.
  Loans(const Request& request, c10::Device device, const Exchange* exchange)
      : request_(request), device_(device), exchange_(exchange) {}
  Loans(const Loans&) = delete;
  Loans& operator=(const Loans&) = delete;

  ~Loans() {
    std::vector<Shell>& spare = spare_shells();
    for (size_t index = lent_.size(); index-- > 0;) {
      auto& [shell, item] = lent_[index];
      const bool is_unshared = shell.tensor.use_count() == 1 &&
                               shell.tensor.weak_use_count() == 1 && shell.storage.use_count() <= 2;
      if (is_unshared && has_own_storage(shell) && shell.tensor.key_set() == shell.keys &&
          !shell.tensor.has_names()) {
        if (spare.size() < kSpareShells) spare.push_back(std::move(shell));
      } else if (exchange_) {
        shell.keeper->emplace(exchange_->keep(index));
      }
    }
  }

  // Tensors are lent in the order of their items.
  const at::TensorBase& lend(const Item& item) {
    Shell shell = take_shell(detail::kTorchTypes[item.dtype]);
    c10::StorageImpl& storage = *shell.storage.unsafeGetStorageImpl();
    c10::DataPtr& data = storage._mutable_data_ptr_no_checks();
    data = {reinterpret_cast<void*>(item.word), data.release_context(), drop_keeper, device_};
    storage.set_nbytes(item.bytes);
    if (!has_layout(shell, item)) {
      shell.tensor.unsafeGetTensorImpl()->set_sizes_and_strides(shape(item), strides(item), 0);
    }
    return lent_.emplace_back(std::move(shell), &item).first.tensor;
  }

  // An `out=` of another shape is resized without a word, and Rust would go on with the old one.
  void check_layouts() const {
    for (const auto& [shell, item] : lent_) {
      if (item->is_writable && !(has_own_storage(shell) && has_layout(shell, *item))) {
        throw Error(
            GPUBRIDGE_INVALID_ARGUMENT,
            c10::str("it changed an argument of shape ", shape(*item), " to ", shell.tensor.sizes(),
                     ", or its strides or memory; pass a `Tensor` of "
                     "the result's shape, or use an overload that returns one"));
      }
    }
  }

 private:
  static constexpr size_t kSpareShells = 32;

  using Keeper = std::optional<rust::Box<Kept>>;

  struct Shell {
    at::TensorBase tensor;
    c10::Storage storage;
    // The storage owns it.
    Keeper* keeper;
    c10::DispatchKeySet keys;
  };

  static void drop_keeper(void* keeper) { delete static_cast<Keeper*>(keeper); }

  static std::vector<Shell>& spare_shells() {
    thread_local std::vector<Shell> shells;
    return shells;
  }

  Shell take_shell(c10::ScalarType type) const {
    std::vector<Shell>& spare = spare_shells();
    for (auto shell = spare.rbegin(); shell != spare.rend(); ++shell) {
      if (shell->tensor.scalar_type() == type && shell->storage.device() == device_) {
        Shell taken = std::move(*shell);
        spare.erase(std::next(shell).base());
        return taken;
      }
    }
    // So that shells of types that are no longer used make way.
    if (spare.size() == kSpareShells) spare.erase(spare.begin());
    auto* keeper = new Keeper;
    c10::Storage storage(c10::Storage::use_byte_size_t{}, 0,
                         c10::DataPtr(nullptr, keeper, drop_keeper, device_));
    const c10::DispatchKeySet backend(device_.is_cpu() ? c10::DispatchKey::CPU
                                                       : c10::DispatchKey::CUDA);
    at::TensorBase tensor = at::detail::make_tensor_base<c10::TensorImpl>(
        c10::Storage(storage), backend, c10::scalarTypeToTypeMeta(type));
    const c10::DispatchKeySet keys = tensor.key_set();
    return {std::move(tensor), std::move(storage), keeper, keys};
  }

  c10::IntArrayRef shape(const Item& item) const {
    return {request_.sizes.data() + item.start, item.len};
  }
  c10::IntArrayRef strides(const Item& item) const { return {shape(item).end(), item.len}; }

  static bool has_own_storage(const Shell& shell) {
    return shell.tensor.unsafeGetTensorImpl()->unsafe_storage().is_alias_of(shell.storage);
  }

  bool has_layout(const Shell& shell, const Item& item) const {
    return shell.tensor.sizes() == shape(item) && shell.tensor.strides() == strides(item) &&
           shell.tensor.storage_offset() == 0;
  }

  const Request& request_;
  const c10::Device device_;
  const Exchange* exchange_;
  c10::SmallVector<std::pair<Shell, const Item*>, 8> lent_;
};

}  // namespace gpubridge::libtorch
