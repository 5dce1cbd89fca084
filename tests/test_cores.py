import os

import pytest
import torch

from medda import cores, devices


@pytest.mark.parametrize(("stated", "usable"), [("", 8), ("2", 2), ("64", 8), ("0", 8), ("4,2", 8)])
def test_a_stated_thread_count_only_lowers_the_cores(stated, usable, monkeypatch):
    monkeypatch.setattr(cores, "allowed_cores", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", stated)
    assert cores.usable_cores() == usable


def test_torch_is_held_to_a_containers_quota(monkeypatch):
    before = torch.get_num_threads()
    monkeypatch.setattr(devices, "allowed_cores", lambda: 1)
    torch.set_num_threads(4)
    try:
        devices.choose_device("cpu")
        assert torch.get_num_threads() == 1
    finally:
        torch.set_num_threads(before)


def test_a_users_own_way_of_waiting_stays(monkeypatch):
    monkeypatch.setattr(os, "environ", {"OMP_WAIT_POLICY": "active"})
    cores.wait_without_spinning()
    assert os.environ == {"OMP_WAIT_POLICY": "active"}
