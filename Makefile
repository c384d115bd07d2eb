# Everything that the checks need is installed under $(TOOLS), inside the checkout.
TOOLS ?= .tools
PYTHON ?= python3
# Arguments for pytest, the checker, the benchmark or cargo-mutants, such as: make system-test ARGS='-k dead_host'
ARGS ?=
# For `make dist`: only pack this machine's binaries from FROM, on macOS with a Linux archive's FUNCTIONS.
FROM =
FUNCTIONS =
OUT = dist

override TOOLS := $(abspath $(TOOLS))
export TOOLS
export SAM_CLI_TELEMETRY := 0
export CHECKPOINT_DISABLE := 1
export AWS_EC2_METADATA_DISABLED := true
BIN := $(TOOLS)/venv/bin
CONDA := micromamba create --quiet --yes --override-channels --channel conda-forge
SERVERS := minio-server=2025.01.20.14.49.07 seaweedfs=4.18 rclone=1.73.3 trino-server=434 \
  kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16
CHECKERS := opentofu=1.11.5 terraform-provider-aws=6.46.0 actionlint=1.7.12 kubernetes-helm=4.2.0
S3RM := 1.6.5
# The newest release for which conda-forge has a standard library for arm64.
ARM64_RUST := 1.94.0
FILES = git ls-files --cached --others --exclude-standard

.PHONY: test cargo-test model model-all binaries system-test reference lint package dist bench mutants tools servers checkers venv sam packer s3rm rust-arm64

test: cargo-test model system-test

cargo-test:
	cargo test --locked

# The checker of the rules. tests/model/main.rs says what ARGS may be.
model model-all:
	MODEL="$(if $(filter model-all,$@),all,$(if $(filter model,$(MAKECMDGOALS)),$(ARGS)))" MODEL_COMMIT="$$(git rev-parse HEAD)" \
	  cargo test --locked --profile checks --no-default-features --test model -- --ignored --nocapture

binaries:
	@# With --tests, the dependencies are those that cargo test has already built.
	cargo build --locked --bins --tests

system-test: tools binaries
	$(BIN)/pytest tests/system $(ARGS)

# Writes the files that are made from the command's help and from template.yaml.
reference: venv binaries
	$(BIN)/python -m release.reference

lint: venv checkers
	cargo fmt --check
	cargo fmt --check --manifest-path .ci/fuzz/Cargo.toml
	@# `cargo install --git` must find one package.
	test "$$($(FILES) '*Cargo.toml' ':!.*')" = Cargo.toml
	cargo clippy --locked --all-targets -- -D warnings
	@# What infra/Containerfile builds.
	cargo clippy --locked --no-default-features --features cli -- -D warnings
	@# The fuzz targets. With the same versions and features as above, they need few of the dependencies checked again.
	cp Cargo.lock .ci/fuzz/
	cargo clippy --manifest-path .ci/fuzz/Cargo.toml --target-dir "$${CARGO_TARGET_DIR:-target}" \
	  --no-default-features --features lint -- -D warnings
	$(BIN)/cfn-lint template.yaml
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(FILES) '*.py' ':!tests/' | xargs -r $(BIN)/mypy --strict --ignore-missing-imports
	$(FILES) '*.sh' .ci/run | xargs $(BIN)/shellcheck
	$(TOOLS)/conda/actionlint/bin/actionlint -shellcheck $(BIN)/shellcheck
	.ci/check-terraform.sh
	for values in infra/helm/scratch-reaper/ci/*-values.yaml; do \
	  $(TOOLS)/conda/kubernetes-helm/bin/helm lint --strict --quiet infra/helm/scratch-reaper --values $$values || exit 1; \
	done

# The real `sam build`, for arm64, and a check that Lambda could load what it built.
package: sam rust-arm64
	CARGO_PROFILE_RELEASE_OPT_LEVEL=0 \
	  PATH="$(TOOLS)/rust-arm64/bin:$(TOOLS)/sam/bin:$$PATH" CARGO_LAMBDA_GLOBAL="$(CURDIR)/.ci/cargo-lambda.toml" sam build
	.ci/check-package.sh

dist: packer $(if $(FROM),,sam)
	$(TOOLS)/packer/bin/python -m release --from "$(FROM)" --functions "$(FUNCTIONS)" --out "$(OUT)"

bench: venv servers s3rm
	cargo build --locked --profile bench --bins --example bare-lambda
	S5CMD="$$(echo $(TOOLS)/venv/lib/python3*/site-packages/s5cmd/bin/s5cmd)" S3RM="$(TOOLS)/s3rm/bin/s3rm" \
	  MINIO="$(TOOLS)/conda/minio-server/bin/minio" \
	  BARE_LAMBDA=target/release/examples/bare-lambda cargo bench --locked --bench goals -- $(ARGS)

# Needs cargo-mutants; .cargo/mutants.toml says what is mutated and which tests run.
# Status 3 means that some mutants loop for ever, which no test would pass.
mutants:
	cargo mutants $(ARGS) || { test $$? = 3 && test ! -s mutants.out/missed.txt; }

tools: venv sam packer servers checkers

# The SAM CLI and ministack pin different versions of botocore. Packing a release needs neither, and runs on macOS too.
venv sam packer:
	@cmp -s .ci/tools/$@.txt $(TOOLS)/$@/installed.txt || { \
	  echo "Installing .ci/tools/$@.txt into $(TOOLS)/$@" && \
	  $(PYTHON) -m venv $(TOOLS)/$@ && \
	  $(TOOLS)/$@/bin/pip install --quiet --no-deps -r .ci/tools/$@.txt && \
	  cp .ci/tools/$@.txt $(TOOLS)/$@/installed.txt; }

servers: PROGRAMS = $(SERVERS)
checkers: PROGRAMS = $(CHECKERS)
servers checkers:
	@for program in $(PROGRAMS); do \
	  home="$(TOOLS)/conda/$${program%%=*}"; \
	  if [ -e "$$home/$$program" ]; then continue; fi; \
	  if ! command -v micromamba >/dev/null; then \
	    echo "micromamba is not installed, so the tests that need $$program are skipped." >&2; continue; \
	  fi; \
	  echo "Installing $$program into $$home" && rm -rf "$$home" && \
	  $(CONDA) --prefix "$$home" "$$program" && \
	  touch "$$home/$$program" || exit 1; \
	done

s3rm:
	@test -e $(TOOLS)/$@/bin/s3rm || cargo install s3rm-rs --version $(S3RM) --no-default-features --root $(TOOLS)/$@

rust-arm64:
	@test -e $(TOOLS)/$@/$(ARM64_RUST) || { \
	  command -v micromamba >/dev/null || { echo "make package needs micromamba; plain sam build does not." >&2; exit 1; }; \
	  echo "Installing Rust $(ARM64_RUST) into $(TOOLS)/$@" && rm -rf $(TOOLS)/$@ && \
	  $(CONDA) --prefix $(TOOLS)/$@ rust=$(ARM64_RUST) rust-std-aarch64-unknown-linux-gnu=$(ARM64_RUST) && \
	  touch $(TOOLS)/$@/$(ARM64_RUST); }
