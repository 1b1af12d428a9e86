"""What the benchmarks and the checks in tests/checks share."""
