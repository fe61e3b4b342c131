CANARY = target/release/canary
TOOLS = target/tools/bin
PYTHON_FILES = benchmarks/score benchmarks/review benchmarks/corpus/prepare benchmarks/apps/prepare
HARNESS = benchmarks/harness
BENCH_FOLDER ?= $(HOME)/.cache/canary-benchmarks

.PHONY: demo build deb dist test test-install test-slurm lint bench

demo:
	@scripts/setup
	cargo run --profile demo --locked --bin canary -- check examples/logger.c --exit-zero

build:
	@scripts/setup
	cargo build --release --locked

deb: build
	@scripts/setup deb
	scripts/deb

dist: build
	@scripts/setup dist
	scripts/dist

test: deb
	@scripts/setup tools
	cargo test --release --locked
	tests/validate-sarif $(CANARY)
	tests/check-package

test-install: dist
	@scripts/setup root
	tests/check-dist
	tests/check-install

test-slurm: build
	@scripts/setup slurm
	tests/slurm $(CANARY)

lint:
	@scripts/setup tools
	cargo fmt --all --check
	rustfmt --check --edition 2021 models/crates/*.rs models/crates/*/*.rs tests/crates/src/bin/*.rs
	cargo clippy --release --locked --workspace --all-targets -- -D warnings
	$(TOOLS)/ruff check --no-cache $(PYTHON_FILES) benchmarks/*.py $(HARNESS)
	for script in $(PYTHON_FILES); do MYPYPATH=benchmarks $(TOOLS)/mypy --strict --cache-dir target/mypy $$script || exit; done
	$(TOOLS)/mypy --strict --cache-dir target/mypy $(HARNESS)/*.py

bench: build
	@scripts/setup bench
	python3 $(HARNESS) $(CANARY) $(BENCH_FOLDER)
