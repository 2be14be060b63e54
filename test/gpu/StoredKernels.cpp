#include "test/gpu/StoredKernels.h"

#include "kernels/Float16.h"
#include "runtime/base/Error.h"

#include <cmath>
#include <fstream>

namespace zerocc::kernels::test {
namespace {

constexpr uint32_t kVersion = 2;

/// Reads or writes, so that the format is spelt out once.
class Archive {
public:
  Archive(const std::filesystem::path &path, std::ios::openmode mode)
      : path(path), file(path, mode | std::ios::binary), isReading(mode == std::ios::in) {}

  void transfer(StoredKernels &stored) {
    uint32_t version = kVersion;
    transfer(version);
    if (version != kVersion)
      fail("{}: has version {}, not {}; make the bundle again", path.string(), version, kVersion);
    transfer(stored.cubins, stored.ptx, stored.kernels);
  }

private:
  void transfer(StoredKernels::Cubin &cubin) { transfer(cubin.architecture, cubin.image); }
  void transfer(StoredKernel &kernel) {
    transfer(kernel.name, kernel.blocks, kernel.threads, kernel.operands);
  }
  void transfer(StoredKernel::Operand &operand) {
    transfer(operand.element, operand.values, operand.allowed);
  }
  void transfer(auto &first, auto &second, auto &...rest) {
    transfer(first);
    transfer(second, rest...);
  }

  template <typename T>
  void transfer(T &value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      auto *bytes = reinterpret_cast<char *>(&value);
      if (isReading ? !file.read(bytes, sizeof(T)) : !file.write(bytes, sizeof(T)))
        fail("{}: cannot {} it", path.string(), isReading ? "read" : "write");
    } else {
      uint64_t size = value.size();
      transfer(size);
      value.resize(size);
      for (auto &item : value)
        transfer(item);
    }
  }

  std::filesystem::path path;
  std::fstream file;
  bool isReading;
};

std::vector<uint8_t> bufferOf(const StoredKernel::Operand &operand) {
  auto [isInteger, type] = operand.element;
  size_t bytes = (operand.values.size() + operand.allowed.size()) * byteWidth(type);
  std::vector<uint8_t> buffer((bytes + 15) / 16 * 16, 0xff); // an unwritten float is NaN
  for (int64_t index = 0; index < std::ssize(operand.values); ++index) {
    if (isInteger)
      reinterpret_cast<int32_t *>(buffer.data())[index] =
          static_cast<int32_t>(operand.values[index]);
    else
      storeFloat(buffer.data(), type, index, static_cast<float>(operand.values[index]));
  }
  return buffer;
}

double elementOf(const void *buffer, StoredKernel::Element element, int64_t index) {
  if (element.isInteger)
    return static_cast<const int32_t *>(buffer)[index];
  return loadFloat(buffer, element.type, index);
}

} // namespace

StoredKernels StoredKernels::read(const std::filesystem::path &path) {
  StoredKernels stored;
  Archive(path, std::ios::in).transfer(stored);
  return stored;
}

void StoredKernels::write(const std::filesystem::path &path) {
  Archive(path, std::ios::out).transfer(*this);
}

std::string findFault(const StoredKernel &kernel, const std::function<void(Buffers &)> &run) {
  Buffers buffers;
  for (const StoredKernel::Operand &operand : kernel.operands)
    buffers.push_back(bufferOf(operand));
  run(buffers);
  for (size_t place = 0; place < buffers.size(); ++place) {
    const StoredKernel::Operand &operand = kernel.operands[place];
    for (int64_t index = 0; index < std::ssize(operand.allowed); ++index) {
      auto [low, high, admitsNan] = operand.allowed[index];
      double value = elementOf(buffers[place].data(), operand.element, index);
      if (std::isnan(value) ? !admitsNan : !(low <= value && value <= high))
        return fmt::format("kernel {}: element {} of operand {} is {}, outside [{}, {}]",
                           kernel.name, index, place, value, low, high);
    }
  }
  return "";
}

} // namespace zerocc::kernels::test
