#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "model/identity.h"
#include "model/sample.h"

namespace gputend {

struct CapturedGpu {
  Identity identity;
  Sample sample;
  bool lost = false;
};

struct Capture {
  DriverInfo driver;
  std::vector<CapturedGpu> gpus;
};

// Reads the output of `nvidia-smi -q -x`, schema 9 onwards. Text around the XML, such as a prompt, is
// ignored.
Result<Capture> parse_smi_xml(std::string_view text);

}  // namespace gputend
