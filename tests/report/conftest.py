import pytest

from tests.report.overlay import Overlay


@pytest.fixture
def overlay(plimsoll, tmp_path):
    return Overlay(plimsoll, tmp_path)
