"""Builds and packs a release. `make dist` runs it, and docs/install.md says what it makes."""
