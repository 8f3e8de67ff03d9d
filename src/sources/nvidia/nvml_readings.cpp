#include "sources/nvidia/nvml_readings.h"

#include <algorithm>
#include <bit>
#include <climits>

namespace gputend::nvml {
namespace {

using enum Reading;

struct Field {
  unsigned id;
  Reading reading;
  unsigned scope = 0;
  double factor = 1;
  double divisor = 1;
};
constexpr unsigned kAllLinks = UINT_MAX;

std::optional<double> value_of(const FieldValue& field) {
  if (field.nvmlReturn != kSuccess) return std::nullopt;
  switch (field.valueType) {
    case kValueDouble:
      return std::bit_cast<double>(field.value);
    case kValueUnsigned:
      return static_cast<std::uint32_t>(field.value);
    case kValueUnsignedLong:
    case kValueUnsignedLongLong:
      return static_cast<double>(field.value);
    case kValueLongLong:
      return static_cast<double>(static_cast<std::int64_t>(field.value));
    case kValueInt:
      return static_cast<std::int32_t>(field.value);
    case kValueUnsignedShort:
      return static_cast<std::uint16_t>(field.value);
    default:
      return std::nullopt;
  }
}

// One call for all, which can succeed while entries fail.
template <std::size_t kCount>
void read_fields(const Api& api, GpuCalls& gpu, const std::array<Field, kCount>& fields, Readings& readings) {
  std::array<FieldValue, kCount> values{};
  for (std::size_t i = 0; i < kCount; ++i) {
    values[i].fieldId = fields[i].id;
    values[i].scopeId = fields[i].scope;
  }
  const bool answered =
      gpu.call(api.DeviceGetFieldValues, static_cast<int>(kCount), values.data()) == kSuccess;
  for (std::size_t i = 0; i < kCount; ++i) {
    readings.set(fields[i].reading, answered ? value_of(values[i]) : std::nullopt, fields[i].factor,
                 fields[i].divisor);
  }
}

template <class Struct, class Member>
std::optional<Member> member(const std::optional<Struct>& value, Member Struct::* pointer) {
  return value ? std::optional((*value).*pointer) : std::nullopt;
}

void read_temperatures(const Api& api, GpuCalls& gpu, Readings& readings) {
  readings.set(kTemperature,
               member(gpu.get<Temperature>(api.DeviceGetTemperatureV), &Temperature::temperature));
  if (!readings[kTemperature]) readings.set(kTemperature, gpu.get(api.DeviceGetTemperature, kTemperatureGpu));
}

Throttling read_throttling(const Api& api, GpuCalls& gpu) {
  auto reasons = gpu.get<Wide>(api.DeviceGetCurrentClocksEventReasons);
  if (!reasons) reasons = gpu.get<Wide>(api.DeviceGetCurrentClocksThrottleReasons);
  constexpr std::uint32_t kAll = (1U << kNames<Throttle>.size()) - 1;
  return reasons ? Throttling{.known = kAll, .active = static_cast<std::uint32_t>(*reasons & kAll)}
                 : Throttling{};
}

void read_remapped_rows(const Api& api, GpuCalls& gpu, Readings& readings) {
  constexpr std::array kOrder = {kRemappedRowsCorrectable, kRemappedRowsUncorrectable, kRemapPending,
                                 kRemapFailed};
  std::array<unsigned, kOrder.size()> rows{};
  const bool known =
      gpu.call(api.DeviceGetRemappedRows, rows.data(), &rows[1], &rows[2], &rows[3]) == kSuccess;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    readings.set(kOrder[i], known ? std::optional(rows[i]) : std::nullopt);
  }
}

std::optional<bool> read_fabric_ready(const Api& api, GpuCalls& gpu) {
  const auto fabric = gpu.get<FabricInfo>(api.DeviceGetGpuFabricInfo);
  if (!fabric || fabric->state == kFabricNotSupported) return std::nullopt;
  if (fabric->state != kFabricCompleted) return false;
  return fabric->status == kErrorNotSupported ? std::nullopt : std::optional(fabric->status == kSuccess);
}

std::vector<Link> read_links(const Api& api, GpuCalls& gpu) {
  std::vector<Link> links;
  // Newer GPUs than our header knows have more, so go on while there are answers.
  for (unsigned index = 0; index < 4 * kMostLinks; ++index) {
    const auto up = gpu.get(api.DeviceGetNvLinkState, index);
    if (up) links.push_back({.index = static_cast<int>(index), .up = *up != 0});
    if (!up && index >= kMostLinks) break;
  }
  return links;
}

std::optional<bool> read_licensed(const Api& api, GpuCalls& gpu) {
  const auto licence = gpu.get<LicensableFeatures>(api.DeviceGetGridLicensableFeatures_v4);
  if (!licence) return std::nullopt;
  const auto& all = licence->gridLicensableFeatures;
  return std::any_of(all.begin(),
                     all.begin() + std::min<std::size_t>(licence->licensableFeaturesCount, all.size()),
                     [](const LicensableFeature& feature) {
                       return feature.featureEnabled != 0 && feature.featureState != 0;
                     });
}

}  // namespace

void read_memory(const Api& api, GpuCalls& gpu, Readings& readings) {
  const auto memory = gpu.get<MemoryV2>(api.DeviceGetMemoryInfo_v2);
  const auto old = memory ? std::nullopt : gpu.get<Memory>(api.DeviceGetMemoryInfo);
  readings.set(kMemoryUsed, memory ? memory->used : member(old, &Memory::used));
  readings.set(kMemoryFree, memory ? memory->free : member(old, &Memory::free));
  readings.set(kMemoryReserved, member(memory, &MemoryV2::reserved));
}

void read_quick(const Api& api, GpuCalls& gpu, Sample& sample) {
  auto& readings = sample.readings;
  read_temperatures(api, gpu, readings);
  readings.set(kPower, gpu.get(api.DeviceGetPowerUsage), 1, 1000);
  readings.set(kEnergy, gpu.get<Wide>(api.DeviceGetTotalEnergyConsumption), 1, 1000);
  readings.set(kCoreClock, gpu.get(api.DeviceGetClockInfo, kClockSm), 1e6);
  readings.set(kMemoryClock, gpu.get(api.DeviceGetClockInfo, kClockMemory), 1e6);
  sample.throttling = read_throttling(api, gpu);
  const auto utilization = gpu.get<Utilization>(api.DeviceGetUtilizationRates);
  readings.set(kUtilization, member(utilization, &Utilization::gpu), 1, 100);
  readings.set(kMemoryUtilization, member(utilization, &Utilization::memory), 1, 100);
  read_memory(api, gpu, readings);
  readings.set(kEccCorrectable, gpu.get<Wide>(api.DeviceGetTotalEccErrors, kCorrected, kVolatile));
  readings.set(kEccUncorrectable, gpu.get<Wide>(api.DeviceGetTotalEccErrors, kUncorrected, kVolatile));

  read_fields(api, gpu,
              std::array{Field{kFieldMemoryTemperature, kMemoryTemperature},
                         Field{kFieldRecoveryAction, kRecoveryAction},
                         Field{kFieldPowerInstant, kPowerInstant, 0, 1, 1000}},
              readings);
  // GPUs without the sensor answer with a success and zero.
  if (readings[kMemoryTemperature] == 0) readings.set(kMemoryTemperature, std::optional<double>());
}

void read_costly(const Api& api, GpuCalls& gpu, Sample& sample) {
  auto& readings = sample.readings;
  readings.set(kSlowdownTemperature, gpu.get(api.DeviceGetTemperatureThreshold, kThresholdSlowdown));
  readings.set(kShutdownTemperature, gpu.get(api.DeviceGetTemperatureThreshold, kThresholdShutdown));
  readings.set(kMemoryTemperatureLimit, gpu.get(api.DeviceGetTemperatureThreshold, kThresholdMemoryMax));
  readings.set(kPowerLimit, gpu.get(api.DeviceGetEnforcedPowerLimit), 1, 1000);
  readings.set(kEncoderUtilization, gpu.first(api.DeviceGetEncoderUtilization), 1, 100);
  readings.set(kDecoderUtilization, gpu.first(api.DeviceGetDecoderUtilization), 1, 100);
  readings.set(kFanSpeed, gpu.get(api.DeviceGetFanSpeed), 1, 100);
  readings.set(kEccEnabled, gpu.first(api.DeviceGetEccMode));
  readings.set(kEccLifetimeCorrectable, gpu.get<Wide>(api.DeviceGetTotalEccErrors, kCorrected, kAggregate));
  readings.set(kEccLifetimeUncorrectable,
               gpu.get<Wide>(api.DeviceGetTotalEccErrors, kUncorrected, kAggregate));
  read_remapped_rows(api, gpu, readings);
  readings.set(kSramThresholdExceeded,
               member(gpu.get<SramStatus>(api.DeviceGetSramEccErrorStatus), &SramStatus::bThresholdExceeded));
  readings.set(kFabricReady, read_fabric_ready(api, gpu));
  readings.set(kPcieGeneration, gpu.get(api.DeviceGetCurrPcieLinkGeneration));
  readings.set(kPcieMaxGeneration, gpu.get(api.DeviceGetMaxPcieLinkGeneration));
  readings.set(kPcieWidth, gpu.get(api.DeviceGetCurrPcieLinkWidth));
  readings.set(kPcieMaxWidth, gpu.get(api.DeviceGetMaxPcieLinkWidth));
  readings.set(kPcieReplays, gpu.get(api.DeviceGetPcieReplayCounter));
  readings.set(kMigEnabled, gpu.first(api.DeviceGetMigMode));
  readings.set(kVgpuLicensed, read_licensed(api, gpu));
  sample.links = read_links(api, gpu);
  read_fields(api, gpu,
              std::to_array<Field>({
                  {kFieldRetiredSingleBit, kRetiredPagesCorrectable},
                  {kFieldRetiredDoubleBit, kRetiredPagesUncorrectable},
                  {kFieldRetirementPending, kRetirementPending},
                  {kFieldLinkFlitErrors, kLinkFlitErrors},
                  {kFieldLinkDataErrors, kLinkDataErrors},
                  {kFieldLinkReplays, kLinkReplays},
                  {kFieldLinkRecoveries, kLinkRecoveries},
                  {kFieldPowerLimited, kPowerLimited, 0, 1, 1e9},
                  {kFieldThermalLimited, kThermalLimited, 0, 1, 1e9},
                  {kFieldSyncBoostLimited, kSyncBoostLimited, 0, 1, 1e9},
                  {kFieldBoardLimited, kBoardLimited, 0, 1, 1e9},
                  {kFieldIdleLimited, kIdleLimited, 0, 1, 1e9},
                  {kFieldReliabilityLimited, kReliabilityLimited, 0, 1, 1e9},
                  {kFieldLinkTransmitted, kLinkTransmitted, kAllLinks, 1024},
                  {kFieldLinkReceived, kLinkReceived, kAllLinks, 1024},
              }),
              readings);
  readings.set(kRetiredPages, sum(readings[kRetiredPagesCorrectable], readings[kRetiredPagesUncorrectable]));
}

}  // namespace gputend::nvml
