"""Marks that choose a test's emulator."""

import pytest

on_localstack = pytest.mark.parametrize("upstream", ["localstack"], indirect=True)
on_both = pytest.mark.parametrize("upstream", ["ministack", "localstack"], indirect=True)
