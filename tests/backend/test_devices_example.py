"""examples/device/device.py, as a process of its own."""

import random
import sys

import pytest

from device_client import Device, publish, uploaded
from support.processes import ROOT, Process
from support.waiting import until

FIRMWARE = random.Random(3).randbytes(600_000)


@pytest.fixture
def power_on(tmp_path):
    processes = []

    def start(device):
        addresses = ",".join("{}:{}".format(*gateway.tcp_address) for gateway in device.longline.gateways)
        # -S keeps every installed package out of its reach.
        command = [sys.executable, "-S", ROOT / "examples/device/device.py", device.id, "--address", addresses]
        process = Process([*command, "--interval", "0.05"], tmp_path / "device.log", {"DEVICE_SECRET": device.secret})
        processes.append(process.spawn())
        return process

    yield start
    for process in processes:
        process.kill()
        print(process.output())


def test_the_example_loses_nothing_to_a_killed_gateway_or_its_own_reboot(deploy, store, power_on, tmp_path):
    longline = deploy(store, "devices.file_bytes_per_second = 200_000", gateways=2)
    device, file = Device(longline), publish(longline, FIRMWARE)
    update = device.order({"version": 2}, files=[file["id"]])
    process, partial = power_on(device), tmp_path / f"{file['id']}.part"

    # A cluster goes on with its second gateway. The one process comes back.
    until("the download to begin", lambda: partial.exists() and partial.stat().st_size)
    longline.gateways[0].kill()
    if store == "sqlite":
        longline.start()
    assert device.wait_for_state(update, "done")["result"] == {"version": 2}
    assert (tmp_path / "firmware.bin").read_bytes() == FIRMWARE
    assert process.output().count("logged in") >= 2
    assert process.output().count('command {"version": 2}') == 1

    gateway = longline.gateways[-1]
    chunks_before = gateway.metric("requests_total", type="chunk")
    recording = device.order({"upload": "firmware.bin"})
    until("the upload to begin", lambda: gateway.metric("requests_total", type="chunk") >= chunks_before + 3)
    process.kill()
    process = power_on(device)
    device.wait_for_state(recording, "done")
    assert uploaded(device) == [FIRMWARE]
    assert "missing.bin" in device.wait_for_state(device.order({"upload": "missing.bin"}), "failed")["result"]

    boots = {}
    for report in device.reports():
        boots.setdefault(report["boot_id"], []).append(report["data"]["count"])
    assert len(boots) == 2
    assert all(counts == list(range(1, len(counts) + 1)) for counts in boots.values())

    longline.api.call("PATCH", device.path, {"disabled": True})
    assert process.child.wait(30) == 1
    assert process.output().endswith("disabled: the device is disabled\n")
