#include "sources/captured/captured_driver.h"

#include <map>

#include "sources/captured/smi_xml.h"

namespace gputend {
namespace {

constexpr std::size_t kLargestCapture = 32 * kMebibyte;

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
  Result<> add(const Path& file) {
    const auto text = read_text_file(file, kLargestCapture);
    GPUTEND_TRY(text);
    const auto capture = parse_smi_xml(*text);
    if (!capture) return fail("cannot read {}: {}", file.string(), capture.error().message);
    listed_.driver = {
        .version = capture->driver.version,
        .warning = gpus_.empty() ? capture->driver.warning : ""};  // Other files may have the rest.
    for (const auto& gpu : capture->gpus) {
      if (!gpus_.emplace(gpu.identity.pci, gpu).second) {
        return fail("cannot read {}: the GPU at {} is described twice", file.string(),
                    gpu.identity.pci.str());
      }
      listed_.gpus.push_back(gpu.identity.pci);
    }
    return {};
  }

  std::variant<Listed, Unavailable> list() override { return listed_; }
  std::unique_ptr<Device> open(PciAddress pci) override {
    return std::make_unique<CapturedDevice>(gpus_.at(pci));
  }

 private:
  Listed listed_;
  std::map<PciAddress, CapturedGpu> gpus_;
};

}  // namespace

Result<std::unique_ptr<Driver>> captured_driver(const std::vector<Path>& files) {
  auto driver = std::make_unique<CapturedDriver>();
  for (const auto& file : files) GPUTEND_TRY(driver->add(file));
  return driver;
}

}  // namespace gputend
