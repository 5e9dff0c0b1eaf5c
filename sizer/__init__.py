"""Firmware size and build-budget analyzer."""
