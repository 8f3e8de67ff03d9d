"""Tests and repairs, as their commands show them."""

import json

# Each check then makes its one round.
BRIEF = {"durations": {"quick": "1ms", "standard": "1ms", "burn-in": "1ms"}}


def run_test(agent, *options, expect=0):
    """By GPU, the outcome and the detail of each check."""
    tests = json.loads(agent.run("test", "--json", *options, expect=expect).stdout)["tests"]
    return {test["gpu"]: {each["name"]: (each["outcome"], each["detail"]) for each in test["checks"]} for test in tests}


def not_passed(checks):
    return {name: result for name, result in checks.items() if result[0] != "pass"}


def repair_steps(agent, gpu, *options, expect=0):
    return json.loads(agent.run("repair", "--gpu", gpu, "--json", *options, expect=expect).stdout)["steps"]


def run_repair(agent, gpu, *options, expect=0):
    """The outcome and the detail of each step."""
    steps = repair_steps(agent, gpu, *options, expect=expect)
    return {step["name"]: (step["outcome"], step["detail"]) for step in steps}


def history(agent, kind):
    entries = json.loads(agent.request("GET", "/api/v1/card-history")[1])["history"]
    return [(entry["gpu"], entry["outcome"]) for entry in entries if entry["kind"] == kind]


def steps(agent):
    """The step of each GPU that is being tested or repaired."""
    return {each["component"]: each["step"] for each in agent.status()["operations"] if each["plan"] != "respond"}
