#include "metrics/dcgm_fields.h"

#include <cmath>

namespace gputend::metrics::dcgm {
namespace {

using enum Reading;
using Value = std::optional<double>;

constexpr double kPerMebibyte = 1.0 / kMebibyte;
constexpr unsigned kBusy = kOwn | kActivity;

Value last_xid(const Subject& of) {
  return of.gpu.sample || of.gpu.last_xid != 0 ? Value(of.gpu.last_xid) : std::nullopt;
}

Value memory_total(const Subject& of) {
  const auto bytes = of.instance != nullptr ? of.instance->memory_bytes : of.gpu.identity.memory_total_bytes;
  return bytes ? Value(static_cast<double>(*bytes)) : std::nullopt;
}

Value memory_used_share(const Subject& of) {
  const auto used = of.own(kMemoryUsed);
  const auto usable = sum(used, of.own(kMemoryFree));
  return used && usable > 0 ? Value(*used / *usable) : std::nullopt;
}

Value link_rate(const Subject& of) {
  return sum(of.of_card(kLinkTransmitRate), of.of_card(kLinkReceiveRate));
}

Value clock_events(const Subject& of) {
  return of.gpu.sample && of.gpu.sample->throttling.known != 0 ? Value(of.gpu.sample->throttling.active)
                                                               : std::nullopt;
}

Value gpu_count(const Subject& of) {
  return static_cast<double>(
      std::ranges::count(of.node.gpus, Vendor::kNvidia, [](const auto& gpu) { return gpu.identity.vendor; }));
}

// clang-format off
constexpr auto kFields = std::to_array<Field>({
    {"DEV_SM_CLOCK", kDefault, kCoreClock, 1e-6, "MHz", "", "sm_clock"},
    {"DEV_MEM_CLOCK", kDefault, kMemoryClock, 1e-6, "MHz", "", "memory_clock"},
    {"DEV_MEMORY_TEMP", kDefault, kMemoryTemperature, 1, "C", "DEV_MEMORY_TEMP_CELSIUS", "memory_temp"},
    {"DEV_GPU_TEMP", kDefault, kTemperature, 1, "C", "DEV_GPU_TEMP_CELSIUS", "gpu_temp"},
    {"DEV_POWER_USAGE", kDefault, kPower, 1, "W", "DEV_BOARD_POWER_WATTS", "power_usage"},
    {"DEV_TOTAL_ENERGY_CONSUMPTION", kDefault | kCounter, kEnergy, 1000, "mJ", "", "total_energy_consumption"},
    {"DEV_PCIE_REPLAY_COUNTER", kDefault | kCounter, kPcieReplays, 1, "", "DEV_PCIE_REPLAY_TOTAL", "pcie_replay_counter"},
    {"DEV_GPU_UTIL", kDefault | kBusy, kUtilization, 100, "%", "DEV_GPU_UTIL_RATIO", "gpu_utilization"},
    {"DEV_MEM_COPY_UTIL", kDefault | kBusy, kMemoryUtilization, 100, "%", "", "mem_copy_utilization"},
    {"DEV_ENC_UTIL", kDefault | kBusy, kEncoderUtilization, 100, "%", "", "enc_utilization"},
    {"DEV_DEC_UTIL", kDefault | kBusy, kDecoderUtilization, 100, "%", "", "dec_utilization"},
    {"DEV_XID_ERRORS", kDefault, {}, 1, "The latest Xid since the agent started, or 0.", "DEV_XID_ERROR", "xid_errors", last_xid},
    {"DEV_FB_FREE", kDefault | kOwn | kWhole, kMemoryFree, kPerMebibyte, "MiB", "", "fb_free"},
    {"DEV_FB_USED", kDefault | kOwn | kWhole, kMemoryUsed, kPerMebibyte, "MiB", "", "fb_used"},
    {"DEV_FB_RESERVED", kDefault | kOwn | kWhole, kMemoryReserved, kPerMebibyte, "MiB"},
    {"DEV_NVLINK_BANDWIDTH_TOTAL", kDefault | kCounter | kWhole, {}, 1.0 / 1024 / 1000, "NVLink traffic both ways, in 1000 KiB/s; a rate, despite its type.", "DEV_NVLINK_THROUGHPUT_TOTAL", "nvlink_bandwidth_total", link_rate},
    {"DEV_VGPU_LICENSE_STATUS", kDefault, kVgpuLicensed},
    {"DEV_UNCORRECTABLE_REMAPPED_ROWS", kDefault | kCounter, kRemappedRowsUncorrectable, 1, "", "DEV_ROW_REMAP_UNCORRECTABLE_TOTAL"},
    {"DEV_CORRECTABLE_REMAPPED_ROWS", kDefault | kCounter, kRemappedRowsCorrectable, 1, "", "DEV_ROW_REMAP_CORRECTABLE_TOTAL"},
    {"DEV_ROW_REMAP_FAILURE", kDefault, kRemapFailed, 1, "", "DEV_ROW_REMAP_FAILED"},
    {"PROF_GR_ENGINE_ACTIVE", kDefault | kBusy, kEngineActive, 1, "", "PROF_GR_ENGINE_UTIL_RATIO"},
    {"PROF_PIPE_TENSOR_ACTIVE", kDefault | kBusy, kTensorActive, 1, "", "PROF_TENSOR_UTIL_RATIO"},
    {"PROF_DRAM_ACTIVE", kDefault | kBusy, kDramActive, 1, "", "PROF_DRAM_UTIL_RATIO"},
    {"PROF_PCIE_TX_BYTES", kDefault | kOwn | kWhole, kPcieTransmitRate},
    {"PROF_PCIE_RX_BYTES", kDefault | kOwn | kWhole, kPcieReceiveRate},

    {"PROF_SM_ACTIVE", kBusy, kSmActive, 1, "", "PROF_SM_UTIL_RATIO"},
    {"PROF_SM_OCCUPANCY", kBusy, kSmOccupancy, 1, "", "PROF_SM_OCCUPANCY_RATIO"},
    {"PROF_PIPE_INT_ACTIVE", kBusy, kIntegerActive, 1, "", "PROF_INT_UTIL_RATIO"},
    {"PROF_PIPE_TENSOR_DFMA_ACTIVE", kBusy, kTensorDfmaActive, 1, "", "PROF_TENSOR_DFMA_UTIL_RATIO"},
    {"PROF_PIPE_TENSOR_HMMA_ACTIVE", kBusy, kTensorHmmaActive, 1, "", "PROF_TENSOR_HMMA_UTIL_RATIO"},
    {"PROF_PIPE_TENSOR_IMMA_ACTIVE", kBusy, kTensorImmaActive, 1, "", "PROF_TENSOR_IMMA_UTIL_RATIO"},
    {"PROF_PIPE_FP64_ACTIVE", kBusy, kFp64Active, 1, "", "PROF_FP64_UTIL_RATIO"},
    {"PROF_PIPE_FP32_ACTIVE", kBusy, kFp32Active, 1, "", "PROF_FP32_UTIL_RATIO"},
    {"PROF_PIPE_FP16_ACTIVE", kBusy, kFp16Active, 1, "", "PROF_FP16_UTIL_RATIO"},
    {"PROF_NVLINK_TX_BYTES", kOwn | kWhole, kLinkTransmitRate},
    {"PROF_NVLINK_RX_BYTES", kOwn | kWhole, kLinkReceiveRate},
    {"DEV_FB_TOTAL", kWhole, {}, kPerMebibyte, "Size of the memory, in MiB.", "", "fb_total", memory_total},
    {"DEV_FB_USED_PERCENT", 0, {}, 1, "Memory in use, from 0 to 1 of what is not reserved.", "", "", memory_used_share},
    {"DEV_POWER_USAGE_INSTANT", 0, kPowerInstant, 1, "W"},
    {"DEV_ENFORCED_POWER_LIMIT", 0, kPowerLimit, 1, "W"},
    {"DEV_SLOWDOWN_TEMP", 0, kSlowdownTemperature, 1, "C"},
    {"DEV_SHUTDOWN_TEMP", 0, kShutdownTemperature, 1, "C"},
    {"DEV_MEM_MAX_OP_TEMP", 0, kMemoryTemperatureLimit, 1, "C"},
    {"DEV_FAN_SPEED", 0, kFanSpeed, 100, "%"},
    {"DEV_CLOCKS_EVENT_REASONS", 0, {}, 1, "Why the clocks are low, as NVML's mask.", "DEV_CLOCK_THROTTLE_REASONS", "", clock_events},
    {"DEV_POWER_VIOLATION", kCounter, kPowerLimited, 1e9, "ns", "", "power_violation"},
    {"DEV_THERMAL_VIOLATION", kCounter, kThermalLimited, 1e9, "ns", "", "thermal_violation"},
    {"DEV_SYNC_BOOST_VIOLATION", kCounter, kSyncBoostLimited, 1e9, "ns", "", "sync_boost_violation"},
    {"DEV_BOARD_LIMIT_VIOLATION", kCounter, kBoardLimited, 1e9, "ns", "", "board_limit_violation"},
    {"DEV_LOW_UTIL_VIOLATION", kCounter, kIdleLimited, 1e9, "ns", "", "low_util_violation"},
    {"DEV_RELIABILITY_VIOLATION", kCounter, kReliabilityLimited, 1e9, "ns", "", "reliability_violation"},
    {"DEV_ECC_CURRENT", 0, kEccEnabled},
    {"DEV_ECC_SBE_VOL_TOTAL", kCounter, kEccCorrectable, 1, "", "", "ecc_sbe_volatile_total"},
    {"DEV_ECC_DBE_VOL_TOTAL", kCounter, kEccUncorrectable, 1, "", "", "ecc_dbe_volatile_total"},
    {"DEV_ECC_SBE_AGG_TOTAL", kCounter, kEccLifetimeCorrectable, 1, "", "", "ecc_sbe_aggregate_total"},
    {"DEV_ECC_DBE_AGG_TOTAL", kCounter, kEccLifetimeUncorrectable, 1, "", "", "ecc_dbe_aggregate_total"},
    {"DEV_RETIRED_SBE", kCounter, kRetiredPagesCorrectable, 1, "", "", "retired_pages_sbe"},
    {"DEV_RETIRED_DBE", kCounter, kRetiredPagesUncorrectable, 1, "", "", "retired_pages_dbe"},
    {"DEV_RETIRED_PENDING", kCounter, kRetirementPending, 1, "", "", "retired_pages_pending"},
    {"DEV_ROW_REMAP_PENDING", 0, kRemapPending},
    {"DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL", kCounter, kLinkFlitErrors, 1, "", "", "nvlink_flit_crc_error_count_total"},
    {"DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL", kCounter, kLinkDataErrors, 1, "", "", "nvlink_data_crc_error_count_total"},
    {"DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL", kCounter, kLinkReplays, 1, "", "", "nvlink_replay_error_count_total"},
    {"DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL", kCounter, kLinkRecoveries, 1, "", "", "nvlink_recovery_error_count_total"},
    {"DEV_PCIE_LINK_GEN", 0, kPcieGeneration},
    {"DEV_PCIE_LINK_WIDTH", 0, kPcieWidth},
    {"DEV_PCIE_MAX_LINK_GEN", 0, kPcieMaxGeneration},
    {"DEV_PCIE_MAX_LINK_WIDTH", 0, kPcieMaxWidth},
    {"DEV_MIG_MODE", 0, kMigEnabled},
    {"DEV_COUNT", 0, {}, 1, "NVIDIA GPUs in the node.", "", "", gpu_count},
});
// clang-format on

std::string number(std::optional<int> value) { return value ? std::to_string(*value) : ""; }
const DriverInfo& driver_of(const Subject& of) { return of.node.driver(Vendor::kNvidia)->info; }

constexpr auto kTextFields = std::to_array<TextField>({
    {"DRIVER_VERSION", [](const Subject& of) { return driver_of(of).version; }},
    {"CUDA_DRIVER_VERSION", [](const Subject& of) { return number(driver_of(of).cuda_version); }},
    {"DEV_NAME", [](const Subject& of) { return of.gpu.identity.model; }},
    {"DEV_SERIAL", [](const Subject& of) { return of.gpu.identity.serial; }},
    {"DEV_UUID", [](const Subject& of) { return of.gpu.identity.uuid; }},
    {"DEV_MINOR_NUMBER", [](const Subject& of) { return number(of.gpu.identity.minor); }},
    {"DEV_VBIOS_VERSION", [](const Subject& of) { return of.gpu.identity.vbios; }},
});

}  // namespace

Value Subject::own(Reading reading) const {
  if (instance == nullptr) return of_card(reading);
  const auto* const readings = gpu.sample ? gpu.sample->of_partition(instance->id) : nullptr;
  return readings != nullptr ? (*readings)[reading] : std::nullopt;
}

Value Field::value(const Subject& subject) const {
  Value base;
  if (compute != nullptr) base = compute(subject);
  if (reading) base = is(kOwn) ? subject.own(*reading) : subject.of_card(*reading);
  if (!base) return std::nullopt;
  return is(kWhole) ? std::floor(*base * factor) : rescaled(*base, factor);
}

std::span<const Field> fields() { return kFields; }
std::span<const TextField> text_fields() { return kTextFields; }

const Field* find_field(std::string_view name) {
  const auto capitals = upper(name);
  const auto current = after(capitals, "DCGM_FI_").value_or("?");
  const auto small = lower(name);
  const auto old = after(small, "dcgm_").value_or("?");
  const auto* const found = std::ranges::find_if(kFields, [&](const Field& field) {
    return !current.empty() && !old.empty() &&
           (field.name == current || field.since_4_6 == current || field.in_1_x == old);
  });
  return found != kFields.end() ? found : nullptr;
}

const TextField* find_text_field(std::string_view name) {
  const auto capitals = upper(name);
  const auto* const found =
      std::ranges::find(kTextFields, after(capitals, "DCGM_FI_").value_or(""), &TextField::name);
  return found != kTextFields.end() ? found : nullptr;
}

}  // namespace gputend::metrics::dcgm
