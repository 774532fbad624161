.PHONY: build install dist test test-agents test-install test-kernels test-kubernetes test-windows lint lint-python lint-targets bench stress mutate fuzz fuzz-guided

PREFIX ?= /usr/local
TARGET_DIR = $(or $(CARGO_TARGET_DIR),target)
BOXRUN = $(TARGET_DIR)/release/boxrun
HOST = $(shell rustc --print host-tuple)
STATIC = $(TARGET_DIR)/$(HOST)/release/boxrun
DIST = $(TARGET_DIR)/dist

build:
	cargo build --locked --release

# Under sudo, this takes what `make` has built.
install: $(if $(SUDO_USER),,build)
	scripts/package/install "$(BOXRUN)" "$(DESTDIR)$(PREFIX)"

# With --target, the flag spares the build scripts and macros, which cannot be static.
.PHONY: static
static:
	cargo build --locked --release --target $(HOST) \
		--config 'target.$(HOST).rustflags = ["-Ctarget-feature=+crt-static"]'
	scripts/package/check-static "$(STATIC)"

dist: static
	scripts/package/dist "$(STATIC)" "$(DIST)"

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

# `cargo install` of the last commit, from git and from the packaged crates.
test-install:
	scripts/package/test-cargo-install

# Debian's kernels in qemu. `make test-kernels ONLY=6.1 FILTER=undo::` chooses guests and tests.
test-kernels: static
	scripts/install-deps kernels
	BOXRUN_BIN="$(STATIC)" scripts/test-kernels/run $(addprefix --only ,$(ONLY)) $(FILTER)

# A real control plane, and a real node in qemu. It needs root. ONLY works as for test-agents.
test-kubernetes: static
	scripts/install-deps kubernetes
	BOXRUN_BIN="$(STATIC)" scripts/test-kubernetes/run $(ONLY)

# The real boxrun.exe, under Wine. ONLY works as for test-agents.
test-windows:
	scripts/install-deps windows
	scripts/test-windows/run $(ONLY)

lint:
	cargo fmt --all --check
	cargo clippy --locked --all-targets -- -D warnings
	RUSTDOCFLAGS=-Dwarnings cargo doc --locked --no-deps -p boxrun-sandbox

# ruff and mypy, which are installed in the build folder if they are missing.
lint-python:
	scripts/install-deps python
	scripts/lint-python "$(TARGET_DIR)/python-lint"

# Clippy for macOS, Windows and Arm Linux.
lint-targets:
	scripts/lint-targets

# `make bench ONLY=start` runs one benchmark.
bench: static
	scripts/install-deps bench
	BOXRUN_BIN="$(STATIC)" scripts/bench/run $(ONLY)

# `make stress ONLY=kills` runs one of the stress tests in docs/performance.md.
stress: static
	scripts/install-deps test
	BOXRUN_BIN="$(or $(BOXRUN_BIN),$(STATIC))" scripts/stress/run $(ONLY)

# Removes each protection in turn, and sees a test fail. `make mutate ONLY=pins` removes one.
mutate:
	scripts/install-deps test
	scripts/mutate/mutate.py $(ONLY)

# libFuzzer on each parser that a box can feed. `make fuzz-guided ONLY=dns FUZZ_SECONDS=600` runs one for longer.
fuzz-guided:
	scripts/install-deps fuzz
	scripts/fuzz/fuzz.py $(ONLY)

# That, and the property tests of those parsers, of git in a box and of undo, with a new seed and many more cases.
fuzz: fuzz-guided
	PROPTEST_CASES=$(or $(CASES),1000000) PROPTEST_RNG_SEED=$(or $(SEED),$(shell date +%s)) \
		cargo test --locked -p boxrun --lib net::
	GIT_AGREES_SEED=$(or $(SEED),$(shell date +%s)) GIT_AGREES_SEEDS=$(or $(SEEDS),10) \
		GIT_AGREES_STEPS=$(or $(STEPS),100) cargo test --locked --test boxes git::agrees::
	UNDO_AGREES_SEED=$(or $(SEED),$(shell date +%s)) UNDO_AGREES_SEEDS=$(or $(SEEDS),30) \
		cargo test --locked --test boxes undo::agrees::
