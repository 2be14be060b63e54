// An event file is a series of TFRecords, each an `Event` in the protocol-buffer encoding.

#include "runtime/train/TensorBoard.h"

#include "runtime/base/Error.h"

#include <boost/crc.hpp>

#include <chrono>
#include <fcntl.h>

namespace zerocc::runtime {
namespace {

namespace fs = std::filesystem;

// Field numbers, by message.
enum EventField { WallTime = 1, Step = 2, FileVersion = 3, Summary = 5, SessionLog = 7 };
enum SummaryField { Value = 1 };
enum ValueField { Tag = 1, SimpleValue = 2 };
enum SessionLogField { Status = 1 };
constexpr int kSessionStart = 1;

enum class Wire { Varint = 0, Fixed64 = 1, Bytes = 2, Fixed32 = 5 };

template <typename T>
std::string bytesOf(T value) {
  return {reinterpret_cast<const char *>(&value), sizeof value};
}

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7)
    bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

std::string field(int number, Wire wire, std::string_view contents) {
  std::string head = varint(number << 3 | static_cast<int>(wire));
  return (wire == Wire::Bytes ? head + varint(contents.size()) : head).append(contents);
}

/// The bytes and then their CRC-32C, rotated and offset as TFRecord wants it.
std::string withChecksum(const std::string &bytes) {
  boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return bytes + bytesOf<uint32_t>(std::rotr<uint32_t>(crc.checksum(), 15) + 0xA282EAD8);
}

double now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

/// TensorBoard reads a folder's files in the order of their names.
fs::path newFileIn(const fs::path &folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error)
    fail("{}: cannot be made for TensorBoard: {}; name another folder with '--logging_dir'",
         folder.string(), error.message());
  return folder / fmt::format("events.out.tfevents.{:.6f}.zerocc", now());
}

} // namespace

EventWriter::EventWriter(const fs::path &folder, int64_t firstStep)
    : file(newFileIn(folder), O_WRONLY | O_CREAT | O_EXCL) {
  writeEvent(0, field(FileVersion, Wire::Bytes, "brain.Event:2"));
  writeEvent(firstStep,
             field(SessionLog, Wire::Bytes, field(Status, Wire::Varint, varint(kSessionStart))));
}

void EventWriter::write(int64_t step, const std::vector<Scalar> &scalars) {
  std::string values;
  for (const auto &[tag, value] : scalars)
    values += field(Value, Wire::Bytes,
                    field(Tag, Wire::Bytes, tag) +
                        field(SimpleValue, Wire::Fixed32, bytesOf(static_cast<float>(value))));
  writeEvent(step, field(Summary, Wire::Bytes, values));
}

void EventWriter::writeEvent(int64_t step, std::string_view payload) {
  std::string event =
      field(WallTime, Wire::Fixed64, bytesOf(now())) + field(Step, Wire::Varint, varint(step));
  event += payload;
  std::string record = withChecksum(bytesOf<uint64_t>(event.size())) + withChecksum(event);
  file.write(written, std::as_bytes(std::span(record)));
  written += record.size();
}

} // namespace zerocc::runtime
