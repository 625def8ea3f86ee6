# Go and make are all that these targets need. docs/contributing/running-tests.md has the details.

MODULES := . $(patsubst %/go.mod,%,$(wildcard examples/*/go.mod internal/testing/*/go.mod))
INSTALL := go run ./internal/testing/testtools/install

# On Linux the race detector needs a C compiler, without which Go turns cgo off.
RACE := $(if $(filter true 1 darwin,$(CI) $(shell go env CGO_ENABLED GOOS)),-race)

# each runs a command in every module, and fails at the end if it failed in any.
each = status=0; for module in $(MODULES); do (cd $$module && $(1)) || status=1; done

.PHONY: test short lint fuzz bench

# The second install finds everything in place, and repeats what was left out where it will be seen.
test:
	@$(INSTALL)
	@$(call each,go test $(RACE) -timeout 30m $(TESTFLAGS) ./...); $(INSTALL) || status=1; \
	$(if $(RACE),,echo '*** LEFT OUT: the race detector, because cgo is off or there is no C compiler';) exit $$status

short:
	@$(call each,go test -short $(TESTFLAGS) ./...); exit $$status

# The linter's cache holds absolute paths. Shared between checkouts, it reports
# findings in files of another one, whose nolint comments it may not find.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/.lint-cache
lint:
	@linter=$$($(INSTALL) golangci-lint) || exit; \
	$(call each,"$$linter" run --config "$(CURDIR)/.golangci.yml" ./... && go vet -tags bench ./...); exit $$status

# Runs each fuzz target whose package or name matches TARGETS, for FUZZTIME.
# A failing input is saved under testdata/fuzz, where it joins the seeds.
FUZZTIME ?= 1m
fuzz:
	@status=0; for found in $$(git grep -o '^func Fuzz[[:alnum:]_]*' -- '*_test.go' | sed 's|/[^/]*:func |:|' | grep -E '$(or $(TARGETS),.)'); do \
	echo "$$found"; go -C "$${found%:*}" test -short -run '^$$' -fuzz "^$${found#*:}\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 100x $(FUZZFLAGS) . || status=1; \
	done; exit $$status

# docs/performance.md explains ROWS, ROUNDS and PROFILES.
bench:
	@cd internal/testing/peer/bench && go test -tags bench -vet=off -timeout 60m -run 'TestCompare/$(subst |,|TestCompare/,$(ROWS))' \
	$(if $(ROUNDS),-rounds $(ROUNDS)) $(if $(PROFILES),-profiles '$(abspath $(PROFILES))')
