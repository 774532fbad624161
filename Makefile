.PHONY: build test test-agents test-windows lint lint-targets bench stress fuzz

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

# The real agents, from npm. `make test-agents ONLY=codex` runs the cases with that in their name.
test-agents:
	scripts/install-deps agents
	cargo build --locked
	scripts/test-agents/run $(ONLY)

# The real boxrun.exe, under Wine. ONLY works as above.
test-windows:
	scripts/install-deps windows
	scripts/test-windows/run $(ONLY)

lint:
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings

# Clippy for macOS, Windows and Arm Linux.
lint-targets:
	scripts/lint-targets

# `make bench ONLY=start` runs one benchmark.
bench: build
	scripts/install-deps bench
	scripts/bench/run $(ONLY)

# `make stress ONLY=kills` runs one scenario of docs/endurance.md.
stress: build
	scripts/install-deps test
	scripts/stress/run $(ONLY)

# The property tests of the parsers that face the box, with a new seed and many more cases.
fuzz:
	PROPTEST_CASES=$(or $(CASES),1000000) PROPTEST_RNG_SEED=$(or $(SEED),$(shell date +%s)) \
		cargo test --locked --lib net::
