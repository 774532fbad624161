.PHONY: build test lint bench

build:
	cargo build --locked --release

# The tests marked "needs root" check a box that root starts; the others drop root themselves.
test:
	scripts/install-deps test
ifeq ($(shell id -u),0)
	cargo test --locked -- --include-ignored
else
	cargo test --locked
	@echo 'Not run: the tests marked "needs root". Run `make test` as root to include them.'
endif

lint:
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings

# `make bench ONLY=start` runs one benchmark.
bench: build
	scripts/install-deps bench
	scripts/bench/run $(ONLY)
