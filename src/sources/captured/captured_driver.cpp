#include "sources/captured/captured_driver.h"

#include "sources/captured/capture_format.h"
#include "sources/captured/smi_xml.h"
#include "sources/captured/topo_matrix.h"
#include "sources/machine/nccl_xml.h"

namespace gputend {
namespace {

constexpr std::size_t kLargestFile = 32 * kMebibyte;

using Gpus = std::map<PciAddress, CapturedGpu>;

class CapturedDevice final : public Device {
 public:
  explicit CapturedDevice(const CapturedGpu& gpu) : gpu_(gpu) {}

  std::variant<Sample, Unread> sample(bool /*thorough*/) override {
    if (gpu_.failure) return *gpu_.failure;
    return gpu_.sample;
  }
  Identity identify() override { return gpu_.identity; }

 private:
  const CapturedGpu& gpu_;
};

class CapturedDriver final : public Driver {
 public:
  CapturedDriver(DriverInfo info, Gpus gpus) : info_(std::move(info)), gpus_(std::move(gpus)) {}

  std::variant<Listed, Unavailable> list() override {
    if (gpus_.empty()) return Unavailable{.reason = "the file does not say which of its devices are GPUs"};
    Listed listed{.driver = info_};
    for (const auto& [pci, gpu] : gpus_) listed.gpus.push_back(pci);
    return listed;
  }
  std::unique_ptr<Device> open(PciAddress pci) override {
    return std::make_unique<CapturedDevice>(gpus_.at(pci));
  }

 private:
  DriverInfo info_;
  Gpus gpus_;
};

// In the order in which they are read: each adds to the GPUs of those before it.
enum class Format : std::uint8_t { kCapture, kReport, kNccl, kMatrix };

std::optional<Format> format_of(std::string_view text) {
  if (contains(text, "<nvidia_smi_log")) return Format::kReport;
  if (looks_like_capture(text)) return Format::kCapture;
  if (contains(text, "<system")) return Format::kNccl;
  return looks_like_topo_matrix(text) ? std::optional(Format::kMatrix) : std::nullopt;
}

class Collage {
 public:
  Result<> add(Format format, std::string_view text) {
    if (capture_) return fail("a capture is a whole node, and takes no other file");
    if (format == Format::kCapture) return add_capture(text);
    if (format == Format::kReport) return add_report(text);
    if (!formats_.insert(format).second) return fail("another file of its kind was given");
    if (text.size() > kMebibyte) return fail("it is larger than the limit of 1 MiB for a topology");
    std::vector<PciAddress> addresses;
    for (const auto& [pci, gpu] : gpus_) addresses.push_back(pci);
    auto described = format == Format::kNccl ? parse_nccl_xml(text) : parse_topo_matrix(text, addresses);
    GPUTEND_TRY(described);
    add_topology(std::move(*described));
    return check_size();
  }

  SavedNode finish() {
    if (capture_) return {.capture = capture_, .machine = capture_->machine};
    std::erase_if(machine_.unidentified, [&](PciAddress pci) { return gpus_.contains(pci); });
    std::map<Vendor, Gpus> by_vendor;
    for (auto& [pci, gpu] : gpus_) by_vendor[gpu.identity.vendor][pci] = std::move(gpu);
    if (by_vendor.empty()) by_vendor[Vendor::kNvidia] = {};
    SavedNode node{.machine = std::move(machine_)};
    for (auto& [vendor, own] : by_vendor)
      node.drivers[vendor] = [info = info_, gpus = std::move(own)] {
        return std::make_unique<CapturedDriver>(info, gpus);
      };
    return node;
  }

 private:
  Result<> check_size() const {
    if (gpus_.size() > kMostSavedGpus) return fail("it has more than the limit of {} GPUs", kMostSavedGpus);
    return {};
  }

  Result<> add_capture(std::string_view text) {
    auto capture = parse_capture(text);
    GPUTEND_TRY(capture);
    capture_ = std::move(*capture);
    return {};
  }

  Result<> add_report(std::string_view text) {
    const auto report = parse_smi_xml(text);
    GPUTEND_TRY(report);
    info_ = {.version = report->driver.version,
             .warning = gpus_.empty() ? report->driver.warning : ""};  // Other files may have the rest.
    for (const auto& gpu : report->gpus) {
      if (!gpus_.emplace(gpu.identity.pci, gpu).second)
        return fail("the GPU at {} is described twice", gpu.identity.pci.str());
    }
    return check_size();
  }

  void add_topology(Described described) {
    for (auto& stated : described.gpus) {
      const auto [entry, added] = gpus_.try_emplace(stated.pci, CapturedGpu{.identity = stated});
      if (added)
        info_ = {
            .version = info_.version, .warning = "a topology says nothing of health", .hides_gpus = true};
      if (stated.linked.empty() && stated.switch_links == 0) continue;
      entry->second.identity.linked = std::move(stated.linked);
      entry->second.identity.switch_links = stated.switch_links;
    }
    // As on a live machine, NCCL's file has the last word on where a device sits.
    if (machine_.seats.empty()) machine_ = std::move(described.machine);
  }

  std::optional<Capture> capture_;
  DriverInfo info_;
  Gpus gpus_;
  Machine machine_;
  std::set<Format> formats_;
};

}  // namespace

Result<SavedNode> read_saved_node(const std::vector<Path>& files) {
  std::multimap<Format, std::pair<Path, std::string>> texts;
  for (const auto& file : files) {
    auto text = read_text_file(file, kLargestFile);
    GPUTEND_TRY(text);
    if (trim(*text).empty()) return fail("cannot read {}: it is empty", file.string());
    const auto format = format_of(*text);
    if (!format) {
      return fail(
          "cannot read {}: it is not the output of `nvidia-smi -q -x` or of `nvidia-smi topo -m` with its "
          "header, nor an NCCL topology file, nor a file of `gputend capture`",
          file.string());
    }
    texts.emplace(*format, std::pair(file, std::move(*text)));
  }
  Collage collage;
  for (const auto& [format, file] : texts) {
    if (const auto added = collage.add(format, file.second); !added)
      return fail("cannot read {}: {}", file.first.string(), added.error().message);
  }
  return collage.finish();
}

}  // namespace gputend
