// Where each kernel's code came from: a file, or code that the program made at run time, which is kept.
#pragma once

#include <cuda.h>
#include <link.h>
#include <unwind.h>

#include <climits>
#include <cstdlib>
#include <memory>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "output.h"

namespace launchfit {

struct Origin {
  std::string library;
  bool run_time = false;
  std::vector<int> code;
};

inline std::string real_path(const char* path) {
  char resolved[PATH_MAX];
  return realpath(path, resolved) ? resolved : path;
}

// dladdr would search the symbols too, which takes milliseconds in a large library.
inline std::string file_holding(const void* address) {
  struct Search {
    uintptr_t address;
    const char* name;
  } search{reinterpret_cast<uintptr_t>(address), nullptr};
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t, void* data) {
        auto& search = *static_cast<Search*>(data);
        for (int i = 0; i < object->dlpi_phnum; ++i) {
          const auto& segment = object->dlpi_phdr[i];
          if (segment.p_type == PT_LOAD && search.address - object->dlpi_addr - segment.p_vaddr < segment.p_memsz)
            search.name = *object->dlpi_name ? object->dlpi_name : "/proc/self/exe";
        }
        return search.name ? 1 : 0;
      },
      &search);
  return search.name ? real_path(search.name) : "";
}

// Returns whether the file's name starts with one of the prefixes, which colons separate.
inline bool is_one_of(const std::string& path, std::string_view prefixes) {
  const std::string_view name = std::string_view(path).substr(path.rfind('/') + 1);
  while (!prefixes.empty()) {
    const std::string_view prefix = prefixes.substr(0, prefixes.find(':'));
    if (name.substr(0, prefix.size()) == prefix) return true;
    prefixes.remove_prefix(std::min(prefixes.size(), prefix.size() + 1));
  }
  return false;
}

// Returns the nearest file on the stack that is not part of CUDA itself.
inline std::string caller() {
  std::string found;
  _Unwind_Backtrace(
      [](_Unwind_Context* frame, void* data) {
        const std::string file = file_holding(reinterpret_cast<void*>(_Unwind_GetIP(frame)));
        if (file.empty() || is_one_of(file, "liblaunchfit:libcuda.:libcudart.:libcupti.")) return _URC_NO_REASON;
        *static_cast<std::string*>(data) = file;
        return _URC_END_OF_STACK;
      },
      &found);
  return found;
}

struct JitOptions {
  unsigned count = 0;
  const CUjit_option* names = nullptr;
  void* const* values = nullptr;

  unsigned max_registers() const {
    for (unsigned i = 0; i < count; ++i)
      if (names[i] == CU_JIT_MAX_REGISTERS) return reinterpret_cast<uintptr_t>(values[i]);
    return 0;
  }
};

class Origins {
 public:
  std::string kernel_libraries;

  // `size` is given only where the image need not end in a null.
  Origin of_image(const void* image, JitOptions options, size_t size = 0) {
    if (const auto linked = by_handle_.find(image); linked != by_handle_.end()) return *linked->second;
    if (magic(image) == kWrapperMagic) image = static_cast<const void* const*>(image)[1];
    if (const std::string file = file_holding(image); is_binary(image) && !file.empty()) return {file, false, {}};
    Origin origin{caller(), true, {}};
    if (!is_one_of(origin.library, kernel_libraries)) keep(origin, image, size, options);
    return origin;
  }

  // The file may be gone by the time of the replay, so it is kept like code in memory.
  Origin of_file(const char* path, JitOptions options) {
    Origin origin{real_path(path), true, {}};
    std::string content;
    if (FILE* file = fopen(path, "rbe")) {
      std::vector<char> part(1 << 16);
      while (const size_t got = content.size() > kLargestCode ? 0 : fread(part.data(), 1, part.size(), file))
        content.append(part.data(), got);
      fclose(file);
    }
    if (content.size() >= kFatbinHeader) keep(origin, content.data(), content.size(), options);
    origin.run_time = !origin.code.empty();
    return origin;
  }

  void set(const void* handle, Origin origin) { by_handle_[handle] = std::make_shared<Origin>(std::move(origin)); }
  void forget(const void* handle) { by_handle_.erase(handle); }

  void inherit(const void* child, const void* parent) {
    const auto found = by_handle_.find(parent);
    if (found == by_handle_.end()) return forget(child);
    const std::shared_ptr<Origin> origin = found->second;
    by_handle_[child] = origin;
  }

  void add_to_link(const void* link, const Origin& part) {
    if (!by_handle_.count(link)) set(link, {caller(), true, {}});
    auto& code = by_handle_[link]->code;
    code.insert(code.end(), part.code.begin(), part.code.end());
  }

  // The linked cubin is freed with its link, and its address may then hold anything.
  void complete_link(const void* link, const void* cubin) { inherit(linked_[link] = cubin, link); }
  void end_link(const void* link) {
    forget(link);
    forget(linked_[link]);
    linked_.erase(link);
  }

  Origin of_kernel(const void* handle) const {
    const auto found = by_handle_.find(handle);
    return found == by_handle_.end() ? Origin{caller(), false, {}} : *found->second;
  }

 private:
  static constexpr uint32_t kWrapperMagic = 0x466243b1, kFatbinMagic = 0xba55ed50, kElfMagic = 0x464c457f;
  static constexpr size_t kFatbinHeader = 16, kLargestCode = 32 << 20;

  static uint32_t magic(const void* image) {
    uint32_t word;
    memcpy(&word, image, sizeof word);
    return word;
  }
  static bool is_binary(const void* image) { return magic(image) == kFatbinMagic || magic(image) == kElfMagic; }

  // A bare cubin says nothing of other GPUs, so only PTX and fatbins are kept.
  void keep(Origin& origin, const void* image, size_t available, JitOptions options) {
    const char* bytes = static_cast<const char*>(image);
    uint64_t size = 0;
    if (magic(image) == kFatbinMagic) {
      memcpy(&size, bytes + 8, sizeof size);
      size += kFatbinHeader;
    } else {
      size = available ? strnlen(bytes, available) : strlen(bytes);
      if (std::string_view(bytes, size).find(".version") == std::string_view::npos) return;
    }
    if (size > kLargestCode || (available && size > available))
      return notice("code of more than 32 MiB that was loaded at run time is not kept");
    const size_t hash = std::hash<std::string_view>()({bytes, size}) + options.max_registers();
    const auto [entry, is_new] = kept_.emplace(hash, kept_.size());
    origin.code.push_back(entry->second);
    if (!is_new) return;
    Line line("code");
    line.number("id", entry->second);
    if (options.max_registers()) line.number("max_registers", options.max_registers());
    line.base64("data", static_cast<const unsigned char*>(image), size).write();
  }

  std::unordered_map<const void*, std::shared_ptr<Origin>> by_handle_;
  std::unordered_map<const void*, const void*> linked_;
  std::unordered_map<size_t, int> kept_;
};

}  // namespace launchfit
