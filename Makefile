export PATH := $(shell scripts/tools.sh --bin):$(PATH)
TARGET := $(or $(CARGO_TARGET_DIR),target)

.PHONY: run test lint bench fuzz generate tools dist soak test-faults test-hostile test-dist test-install test-tilt

## Serve the example without a cluster.
run:
	scripts/tools.sh zoekt_socket ctags
	cargo build --locked --release --package codeindex
	scripts/run-example.sh

## Run every check and test.
test: tools lint
	cargo build --locked --workspace --all-targets
	cargo test --locked --workspace --all-targets --no-fail-fast -- --skip cluster::
	e2e/cluster-test.sh

lint:
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- --deny warnings
	cargo fmt --manifest-path fuzz/Cargo.toml --check
	cargo clippy --manifest-path fuzz/Cargo.toml --locked -- --deny warnings
	cargo-machete $$(git ls-files "*/Cargo.toml" | cut -d/ -f1 | grep -vx fuzz)
	cargo-deny --locked check licenses bans sources
	git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck
	unformatted=$$(git ls-files -z '*/main.go' | xargs -0 gofmt -l) && test -z "$$unformatted" || { echo "run gofmt -w $$unformatted"; false; }
	git ls-files '*go.mod' | while read -r module; do CGO_ENABLED=0 go vet -C "$${module%/*}" . || exit; done
	actionlint
	mypy --strict --cache-dir target/mypy e2e/clients
	mypy --strict --cache-dir target/mypy --python-executable "$$(command -v minilm-python)" --ignore-missing-imports e2e/models
	helm lint --strict --quiet charts/codeindex

## Measure every target beside its peer. SUITES="index search" runs only those.
bench: tools
	cargo build --locked --release --workspace
	$(TARGET)/release/bench $(SUITES)

## Fuzz the query parser and the webhook parsers, each for FUZZ_SECONDS. An input that fails is left in fuzz/artifacts.
FUZZ_SECONDS ?= 120
fuzz:
	cargo install --locked --debug --root $(TARGET)/cargo-fuzz cargo-fuzz@0.13.2
	for target in query webhook; do \
		mkdir -p fuzz/corpus/$$target && \
		$(TARGET)/cargo-fuzz/bin/cargo-fuzz run --sanitizer none $$target fuzz/corpus/$$target fuzz/seeds/$$target -- \
			-max_total_time=$(FUZZ_SECONDS) -max_len=8300 -timeout=5 -rss_limit_mb=1024 || exit; \
	done

## Rewrite the files that are generated from the Rust types and the chart.
generate:
	crd=$$(cargo run --quiet --package codeindex-crds --example crd) && printf '%s\n' "$$crd" >crds/codeindex.yaml
	cp crds/codeindex.yaml charts/codeindex/files/crd.yaml
	page=$$(cargo run --quiet --package codeindex-crds --example reference) && printf '%s\n' "$$page" >docs/reference.md
	scripts/tools.sh kubernetes
	scripts/manifests.sh >deploy/operator.yaml

## Pack the archive and the chart into target/dist.
dist:
	cargo build --locked --release --package codeindex
	rm -rf $(TARGET)/dist
	scripts/dist.sh $(TARGET)/dist $(TARGET)/release/codeindex

## Run the tests that are too slow for `make test`.
soak: test-faults test-hostile test-dist test-install test-tilt

test-hostile: tools
	cargo build --locked --release --package codeindex
	CODEINDEX_BIN=$$(realpath $(TARGET)/release/codeindex) CODEINDEX_MANY_FILES=1000000 \
		cargo test --locked --package codeindex-e2e --test e2e -- --nocapture --test-threads 1 hostile::

test-faults: tools
	cargo build --locked --workspace
	$(TARGET)/debug/drill
	$(TARGET)/debug/drill --idle 200 --kills 30 --each 2
	CODEINDEX_BIN=$$(realpath $(TARGET)/debug/codeindex) e2e/cluster-test.sh -- $(TARGET)/debug/drill --each 1

test-dist: dist
	e2e/package-test.sh archive $(TARGET)/dist/*.tar.gz

test-install:
	e2e/package-test.sh cargo

test-tilt:
	scripts/tools.sh tilt
	cargo build --locked --package codeindex
	CODEINDEX_BIN=$$(realpath $(TARGET)/debug/codeindex) TILT_DISABLE_ANALYTICS=1 \
		e2e/cluster-test.sh -- tilt ci --port 0 --timeout 10m

tools:
	scripts/tools.sh
