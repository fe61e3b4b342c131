CANARY = target/release/canary
TOOLS = target/tools/bin
PYTHON_FILES = benchmarks/score benchmarks/corpus/prepare

.PHONY: demo build deb test lint

demo: build
	$(CANARY) check examples/logger.c --exit-zero

build:
	@scripts/setup
	cargo build --release --locked

deb: build
	scripts/deb

test: deb
	@scripts/setup tools
	cargo test --release --locked
	tests/validate-sarif $(CANARY)
	tests/check-package

lint:
	@scripts/setup tools
	cargo fmt --all --check
	cargo clippy --release --locked --workspace --all-targets -- -D warnings
	$(TOOLS)/ruff check --no-cache $(PYTHON_FILES)
	$(TOOLS)/mypy --strict --scripts-are-modules --cache-dir target/mypy $(PYTHON_FILES)
