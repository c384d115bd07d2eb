"""Builds and packs a release. `make dist` runs it, and docs/dev/releasing.md says what it makes."""
