#include "test/runtime/Support.h"

#include "runtime/base/Json.h"
#include "runtime/formats/Safetensors.h"

#include <unistd.h>

namespace zerocc::test {

using namespace plan;

void require(bool holds, std::string_view what) {
  if (!holds)
    fail("not so: {}", what);
}

ScratchTest::ScratchTest() {
  std::string name = fs::temp_directory_path() / "zerocc-test-XXXXXX";
  require(mkdtemp(name.data()) != nullptr, "a scratch folder can be made");
  folder = name;
}

ScratchTest::~ScratchTest() {
  std::error_code ignored;
  fs::remove_all(folder, ignored);
}

fs::path ScratchTest::write(const fs::path &name, std::string_view contents) const {
  fs::create_directories((folder / name).parent_path());
  writeFile(folder / name, contents);
  return folder / name;
}

std::string ScratchTest::read(const fs::path &name) const {
  return std::string(MappedFile(folder / name).bytes());
}

std::string safetensors(const std::vector<Tensor> &tensors) {
  json::object header;
  std::string data;
  for (const Tensor &tensor : tensors) {
    size_t start = data.size();
    data.resize(start + tensor.values.size() * byteWidth(tensor.type));
    runtime::convertFloats(tensor.values.data(), DType::F32, &data[start], tensor.type,
                           std::ssize(tensor.values));
    json::object &entry = header[tensor.name].emplace_object();
    entry["dtype"] = EnumNameDType(tensor.type);
    entry["shape"] = json::array(tensor.shape.begin(), tensor.shape.end());
    entry["data_offsets"] = json::array{start, data.size()};
  }
  std::string text = json::serialize(header);
  uint64_t length = text.size();
  return std::string(reinterpret_cast<const char *>(&length), sizeof length) + text + data;
}

std::unique_ptr<Span> own(Span span) { return std::make_unique<Span>(span); }

namespace {

uint64_t roundUp(uint64_t value, uint64_t unit) { return (value + unit - 1) / unit * unit; }

} // namespace

PlanBuilder::PlanBuilder(int worldSize) {
  spec.version = kPlanVersion;
  spec.world_size = spec.ranks_per_node = worldSize;
  setMesh({{AxisKind::Data, worldSize}});
  spec.streams = {StreamKind::Compute, StreamKind::Collectives, StreamKind::CopiesIn,
                  StreamKind::CopiesOut, StreamKind::Host};
  spec.model = std::make_unique<ModelT>();
  spec.model->vocabulary = kToyVocabulary;
  spec.memory = std::make_unique<MemoryT>();
  spec.training = std::make_unique<TrainingT>();
  spec.training->micro_batch = spec.training->accumulation = 1;
  spec.training->row_length = kToyRowLength;
}

void PlanBuilder::setMesh(const std::vector<std::pair<AxisKind, uint32_t>> &axes) {
  spec.mesh.clear();
  for (auto [kind, size] : axes)
    spec.mesh.emplace_back(new AxisT{{}, kind, size});
}

Span PlanBuilder::allocate(uint64_t bytes, Place place) {
  uint64_t &used = place == Place::Device ? spec.memory->device_bytes
                   : place == Place::Host ? spec.memory->host_bytes
                                          : spec.memory->disk_bytes;
  Span span(used, bytes, place);
  used += roundUp(bytes, kernels::kBufferAlignment);
  return span;
}

ParameterT &PlanBuilder::addParameter(const std::string &name, std::vector<int64_t> shape) {
  ParameterT &parameter = *spec.parameters.emplace_back(new ParameterT);
  parameter.name = name;
  parameter.shape = std::move(shape);
  parameter.trainable = true;
  parameter.scale = 0.5;
  return parameter;
}

BucketT &PlanBuilder::addBucket(Group shards, DType type) {
  BucketT &bucket = *spec.buckets.emplace_back(new BucketT);
  for (uint32_t index = 0; index < spec.parameters.size(); ++index) {
    bucket.slots.emplace_back(bucket.elements, index);
    int64_t elements = 1;
    for (int64_t size : spec.parameters[index]->shape)
      elements *= size;
    bucket.elements += roundUp(elements, kernels::kBlockElements);
  }
  bucket.elements = roundUp(bucket.elements, kernels::kBlockElements * shards.size());
  bucket.storage = own(allocate(bytesFor(type, bucket.elements / shards.size())));
  bucket.type = type;
  bucket.shards = std::make_unique<Group>(shards);
  return bucket;
}

void PlanBuilder::addEntry(const std::string &name) {
  EntryT &entry = *spec.entries.emplace_back(new EntryT);
  entry.name = name;
  addSection();
}

void PlanBuilder::addSection(int64_t trips) {
  spec.entries.back()->sections.emplace_back(new SectionT)->trips = trips;
}

OpT &PlanBuilder::launch(uint32_t kernel, std::vector<Span> buffers, int stream) {
  while (spec.kernels.size() <= kernel) {
    KernelT &added = *spec.kernels.emplace_back(new KernelT);
    added.name = fmt::format("kernel{}", spec.kernels.size() - 1);
    added.work_items = 1;
  }
  return add(LaunchT{{}, kernel, std::move(buffers)}, stream);
}

OpT &PlanBuilder::copy(Span source, Span destination, uint64_t stride, int stream) {
  CopyT copy;
  copy.source = own(source);
  copy.destination = own(destination);
  copy.source_stride = stride;
  return add(std::move(copy), stream);
}

OpT &PlanBuilder::collective(CollectiveKind kind, Span source, Span destination, Group group,
                             DType type) {
  CollectiveT collective;
  collective.kind = kind;
  collective.source = own(source);
  collective.destination = own(destination);
  collective.type = type;
  collective.group = std::make_unique<Group>(group);
  return add(std::move(collective), kCollectiveStream);
}

CallT &PlanBuilder::call(const kernels::Call &call) {
  CallT record;
  record.kernel = call.kernel;
  for (const kernels::Operand &operand : call.operands) {
    DType type =
        *std::ranges::find(EnumValuesDType(), kernels::StoredType(operand.type), storedType);
    OperandT &added = *record.operands.emplace_back(new OperandT);
    added.name = operand.name;
    added.type = type;
    added.shape = operand.shape;
    added.span = own(allocate(operand.bytes()));
  }
  for (const kernels::Option &option : call.options)
    record.options.emplace_back(new OptionT{{}, option.name, option.value});

  record.workspace = own(allocate(kernels::findCall(call.kernel)->leastWorkspaceBytes(call)));
  return *add(std::move(record)).command.AsCall();
}

void PlanBuilder::save(Span weights) {
  SaveT save;
  save.weights = own(weights);
  add(std::move(save)).place = Place::Host;
}

void PlanBuilder::order(int first, int then) {
  uint32_t event = spec.entries.back()->events++;
  add(RecordT{{}, event}, first);
  add(WaitT{{}, event}, then);
}

const Plan &PlanBuilder::finish() {
  encoded.Clear();
  FinishPlanBuffer(encoded, Plan::Pack(encoded, &spec));
  return loadPlan({encoded.GetBufferPointer(), encoded.GetSize()}, "test.plan");
}

std::string_view PlanBuilder::bytes() const {
  return {reinterpret_cast<const char *>(encoded.GetBufferPointer()), encoded.GetSize()};
}

} // namespace zerocc::test
