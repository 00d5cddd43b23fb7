// Where Gloo's ranks learn each other's addresses: a private folder, with a file for each key.
//
// libtorch's own stores cannot be told to stop waiting, and its TCP one listens on every interface.
#pragma once

#include <atomic>
#include <filesystem>
#include <fstream>
#include <thread>
#include <torch/csrc/distributed/c10d/HashStore.hpp>

#include "gpubridge/error.h"

namespace gpubridge::libtorch {

class Meeting final : public c10d::HashStore {
 public:
  // Returns the folder.
  static std::string create() {
    std::string folder = std::filesystem::temp_directory_path() / kPrefix += "XXXXXX";
    if (!mkdtemp(folder.data())) {
      throw Error(GPUBRIDGE_UNAVAILABLE,
                  "cannot make " + folder + "; set TMPDIR to a folder that all ranks can write");
    }
    return folder;
  }

  explicit Meeting(const std::string& folder) : folder_(folder) {
    // It is going to be deleted, so it must be one of ours.
    const bool is_ours =
        folder.find('\0') == folder.npos && folder_.filename().string().rfind(kPrefix, 0) == 0;
    if (!is_ours || !is_open()) {
      throw Error(
          GPUBRIDGE_INVALID_ARGUMENT,
          "the id names no meeting place here; pass a new one from `Communicator::make_id`, "
          "made with TMPDIR on a file system that all ranks share");
    }
  }

  // Every rank that is still waiting fails.
  void close() const noexcept {
    is_closed_ = true;
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  bool hasExtendedApi() const override { return false; }

  void set(const std::string& key, const std::vector<uint8_t>& value) override {
    const std::filesystem::path draft = file_of(key) += ".draft";
    std::ofstream file(draft, std::ios::binary);
    file.write(reinterpret_cast<const char*>(value.data()), value.size());
    file.close();
    if (!file) throw Error(GPUBRIDGE_PEER_FAILURE, "cannot write " + draft.string());
    std::filesystem::rename(draft, file_of(key));
  }

  std::vector<uint8_t> get(const std::string& key) override {
    for (;; std::this_thread::sleep_for(std::chrono::milliseconds(2))) {
      if (std::ifstream file{file_of(key), std::ios::binary}) {
        return {std::istreambuf_iterator<char>(file), {}};
      }
      if (!is_open()) throw Error(GPUBRIDGE_PEER_FAILURE, "a rank gave up before all had joined");
    }
  }

  void wait(const std::vector<std::string>& keys) override {
    for (const std::string& key : keys) get(key);
  }
  // Rust keeps the deadline.
  void wait(const std::vector<std::string>& keys, const std::chrono::milliseconds&) override {
    wait(keys);
  }

 private:
  static constexpr const char* kPrefix = "gpubridge-gloo-";

  bool is_open() const { return !is_closed_ && std::filesystem::is_directory(folder_); }

  std::filesystem::path file_of(std::string key) const {
    std::replace(key.begin(), key.end(), '/', '-');
    return folder_ / key;
  }

  const std::filesystem::path folder_;
  mutable std::atomic<bool> is_closed_{false};
};

}  // namespace gpubridge::libtorch
