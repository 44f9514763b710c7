"""Test data and utilities that several test modules share."""
