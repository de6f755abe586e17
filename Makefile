# A thin layer over CMake.
#
#   make                the libraries and the command, under build/
#   make install        into PREFIX (/usr/local), staged under DESTDIR if that is given
#   make demo           training on 4 ranks, again with one killed and replaced, then a benchmark
#   make test           the tests; TESTS=regex picks some
#   make test-fabric    the suites over libfabric's providers, its strict stand-in and several rails;
#                       SLICE=1 picks about 3 minutes of them, and TESTS=regex picks by name
#   make test-python    the Python package's tests, in a venv with the newest torch (a 3 GB download);
#                       TORCH=2.11.0 picks another, VENV=folder installs into that venv instead,
#                       and PYTEST="-m slow" passes arguments
#   make test-manual    runs the code in the README and docs/, after `make test-python`
#   make test-packages  builds the sdist, the wheel, `make install` and a cross build for AArch64,
#                       and uses each with its sources gone; TESTS=regex picks some
#   make coverage       the tests and the fabric's slice under gcov; fails if less than 90% of the
#                       lines of src/ ran, CUDA's folder aside; TESTS=regex picks some
#   make abi-check      fails if libcovey.so or its headers break programs built for the baseline
#   make abi-baseline   at a release, adds what is new to that baseline
#   make bench          what plans cost, windows, memory and spare cores; RANKS="8 16" picks ranks
#   make bench-peers    every operation and size beside four MPIs, Gloo and NCCL, as pages in
#                       build/speed; RANKS="8 2:tcp 2:gpu" picks settings, and PEERS="intel gloo" peers
#   make bench-network  line rate, rails and start-up, in network namespaces
#   make bench-recovery from a killed or frozen rank to the next allreduce, beside Gloo and Open MPI
#   make bench-narrow   how fast one core rounds to each narrow wire
#   make bench-why      what recording costs, and `covey why` on the dumps of 10,000 ranks
#   make launchers      jobs under real Slurm and torchrun (a 3 GB download); LAUNCHERS=slurm picks
#   make fuzz           each fuzz target for FUZZ_SECONDS (60); FUZZ_SEED=1 fixes where it starts
#   make soak           the long tests that `make test` leaves out
#   make endure         MINUTES (30) of mixed calls, in which memory and descriptors must stay flat
#   make chaos          CHAOS_RUNS (2000) jobs whose ranks are killed, frozen and cut off,
#                       CHAOS_JOBS at a time; CHAOS_SEED=n starts at that seed, and alone replays
#                       it; CHAOS_AIM=split aims at that call alone; CHAOS_NETWORK="ofi rails=2"
#                       runs them over that link and those rails
#   make simulate       SIM_RUNS (100000) schedules of faults for the membership protocol; SIM_SEED=n
#                       starts at that seed, and alone replays it
#   make sanitize       the tests under ASan and UBSan, then under TSan
#   make lint           clang-format, clang-tidy, shellcheck, ruff and mypy
#   make lint-shim      clang-tidy on the PyTorch backend, after `make test-python`
#   make docs           rewrites the table in docs/parameters.md
#   make clean
#
# CUDA=off builds without the CUDA kernels even where nvcc is found, WERROR=on makes warnings
# errors, and BUILD=folder builds elsewhere. A build folder remembers the first two.
# All from demo to lint install the Debian or Ubuntu packages that they lack.

BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
TESTS ?= .
RANKS ?= $(shell nproc)
LAUNCHERS ?= slurm torchrun
FUZZ_SECONDS ?= 60
FUZZ_SEED ?= 0
CHAOS_RUNS ?= $(if $(CHAOS_SEED),1,2000)
SIM_RUNS ?= $(if $(SIM_SEED),1,100000)
# Only `make` may be given these: an environment can have other uses for such names.
TORCH =
VENV = $(BUILD)/venv$(if $(TORCH),-$(TORCH))
PYTEST =
SLICE =
PEERS =
MINUTES = 30
PAGES = $(BUILD)/speed

MAKEFLAGS += --no-print-directory
.NOTPARALLEL:
.PHONY: all install demo bench bench-peers bench-network bench-recovery bench-narrow bench-why test soak chaos \
	endure simulate launchers test-fabric test-python test-manual test-packages coverage abi-check abi-baseline fuzz \
	sanitize asan tsan lint lint-shim docs clean help

# Only what `make` was given, never a variable of the same name in the environment.
given = $(if $(filter command line,$(origin $(1))),-DCOVEY_$(1)=$($(1)))

# $(call configure,folder,options)
configure = cmake -S . -B "$(1)" --log-level=WARNING $(call given,CUDA) $(call given,WERROR) $(2) \
	$$([ ! -e "$(1)/CMakeCache.txt" ] && command -v ninja >/dev/null && echo -GNinja)
# $(call build,folder,targets)
build = cmake --build "$(1)" --parallel $(JOBS) --target $(2)

all:
	@scripts/need --check build
	@$(call configure,$(BUILD),-DCOVEY_TESTS=OFF)
	@$(call build,$(BUILD),product)

install: all
	@DESTDIR="$(DESTDIR)" cmake --install "$(BUILD)" --prefix "$(patsubst ~/%,$(HOME)/%,$(PREFIX))"
	@if [ "$(DESTDIR)$(PREFIX)" = /usr/local ] && [ "$$(id -u)" = 0 ]; then ldconfig; fi

demo:
	@scripts/need build
	@$(call configure,$(BUILD),-DCOVEY_TESTS=OFF)
	@$(call build,$(BUILD),product train elastic)
	"$(BUILD)/bin/covey" run -n 4 -- "$(BUILD)/bin/train"
	"$(BUILD)/bin/covey" run -n 4 --restart -- "$(BUILD)/bin/elastic" 0@350
	"$(BUILD)/bin/covey" bench allreduce -n 2 -b 8 -e 16M -f 8

bench:
	@scripts/need build bench
	@$(call configure,$(BUILD),-DCOVEY_TESTS=OFF)
	@$(call build,$(BUILD),product versus_hand footprint spare_cores put_signal window_allreduce)
	@bench/run.sh "$(BUILD)/bin" $(RANKS)

SURFACE = python3 -B bench/surface/run.py "$(BUILD)"
bench-peers:
	@scripts/need build bench gloo python
	@$(SURFACE) --install $(if $(PEERS),--peers $(PEERS))
	@[ -x "$(BUILD)/plot-venv/bin/pip" ] || python3 -m venv "$(BUILD)/plot-venv"
	@"$(BUILD)/plot-venv/bin/pip" install --quiet --disable-pip-version-check matplotlib
	@$(call configure,$(BUILD),-DCOVEY_TESTS=OFF)
	@$(call build,$(BUILD),surface)
	@$(SURFACE) $(RANKS) $(if $(PEERS),--peers $(PEERS))
	@"$(BUILD)/plot-venv/bin/python" -B bench/surface/report.py "$(PAGES)" "$(BUILD)"/surface/*.json

bench-network:
	@scripts/need build bench
	@$(call configure,$(BUILD),-DCOVEY_TESTS=OFF)
	@$(call build,$(BUILD),product line_rate narrow_rate plugin_rate rail_cut startup)
	@bench/network.sh "$(BUILD)/bin"

bench-recovery:
	@scripts/need build bench gloo
	@$(call configure,$(BUILD),-DCOVEY_TESTS=OFF)
	@$(call build,$(BUILD),product recovery_bench)
	@bench/recovery.sh "$(BUILD)/bin"

bench-narrow:
	@scripts/need build test
	@$(call configure,$(BUILD),-DCOVEY_TESTS=ON)
	@$(call build,$(BUILD),narrow_core)
	@"$(BUILD)/bin/narrow_core"

bench-why:
	@scripts/need build test bench
	@$(call configure,$(BUILD),-DCOVEY_TESTS=ON)
	@$(call build,$(BUILD),product recording forge)
	@bench/why.sh "$(BUILD)/bin"

test: SELECT = -LE 'soak|fabric' -E '^launchers_'
soak: SELECT = -C soak -L soak
test-fabric: SELECT = -L $(if $(SLICE),fabric_slice,fabric)
test soak test-fabric:
	@scripts/need build test
	@$(call configure,$(BUILD),-DCOVEY_TESTS=ON)
	@$(call build,$(BUILD),all)
	@scripts/run-tests "$(BUILD)" -R '$(TESTS)' $(SELECT)

test-python:
	@scripts/need build python
	@CMAKE_ARGS="$(call given,CUDA) $(call given,WERROR)" CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) \
		scripts/test-python "$(VENV)" "$(BUILD)/wheel" "$(TORCH)" $(PYTEST)

test-manual:
	@scripts/need build
	@$(call configure,$(BUILD))
	@$(call build,$(BUILD),product train elastic)
	@BUILT="$(BUILD)" "$(VENV)/bin/python" -B -m pytest -p no:cacheprovider tests/manual $(PYTEST)

test-packages:
	@scripts/need build python packages
	@cmake -S tests/package -B "$(BUILD)-packages" --log-level=WARNING
	@CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) scripts/run-tests "$(BUILD)-packages" -R '$(TESTS)'

coverage:
	@scripts/need build test coverage
	@$(call configure,$(BUILD)-$@,-DCOVEY_TESTS=ON -DCOVEY_CUDA_ARCHS=90 -DCOVEY_COVERAGE=ON)
	@$(call build,$(BUILD)-$@,all)
	@scripts/coverage "$(BUILD)-$@" '$(TESTS)'

abi-check: ACTION = check
abi-baseline: ACTION = renew
abi-check abi-baseline:
	@scripts/need build abi
	@$(call configure,$(BUILD),-DCOVEY_TESTS=OFF)
	@$(call build,$(BUILD),covey)
	@scripts/abi $(ACTION) "$(BUILD)/lib/libcovey.so" include tests/project/abi

endure:
	@scripts/need build test
	@$(call configure,$(BUILD),-DCOVEY_TESTS=ON)
	@$(call build,$(BUILD),endurance)
	@"$(BUILD)/bin/endurance" $(MINUTES)

chaos:
	@scripts/need build test
	@$(call configure,$(BUILD),-DCOVEY_TESTS=ON)
	@$(call build,$(BUILD),chaos)
	@CHAOS_RUNS="$(CHAOS_RUNS)" CHAOS_SEED="$(CHAOS_SEED)" CHAOS_JOBS="$(CHAOS_JOBS)" "$(BUILD)/bin/chaos"

simulate:
	@scripts/need build test
	@$(call configure,$(BUILD),-DCOVEY_TESTS=ON)
	@$(call build,$(BUILD),simulator)
	@SIM_RUNS="$(SIM_RUNS)" SIM_SEED="$(SIM_SEED)" "$(BUILD)/bin/simulator"

TORCH_VENV = $(abspath $(BUILD))/torch
launchers:
	@scripts/need build test $(LAUNCHERS)
	@$(call configure,$(BUILD),-DCOVEY_TESTS=ON)
	@$(call build,$(BUILD),product start_member)
	@if [ -n "$(filter torchrun,$(LAUNCHERS))" ] && ! PATH="$$PATH:$(TORCH_VENV)/bin" command -v torchrun; then \
		python3 -m venv "$(TORCH_VENV)" && "$(TORCH_VENV)/bin/pip" install --quiet torch || true; fi
	@PATH="$$PATH:$(TORCH_VENV)/bin" scripts/run-tests "$(BUILD)" \
		-R "^launchers_($$(echo $(LAUNCHERS) | tr ' ' '|'))"

fuzz: FUZZ_SANITIZERS = fuzzer-no-link,address,undefined
fuzz:
	@scripts/need build test fuzz
	@$(call configure,$(BUILD)-fuzz,-DCMAKE_C_COMPILER=clang -DCOVEY_TESTS=ON -DCOVEY_CUDA=off \
		-DCOVEY_SANITIZE=$(FUZZ_SANITIZERS))
	@$(call build,$(BUILD)-fuzz,fuzzers)
	@scripts/fuzz "$(BUILD)-fuzz" $(FUZZ_SECONDS) $(FUZZ_SEED)

sanitize: asan tsan

asan: SANITIZERS = address,undefined
tsan: SANITIZERS = thread
asan tsan:
	@scripts/need build test
	@$(call configure,$(BUILD)-$@,-DCOVEY_TESTS=ON -DCOVEY_CUDA_ARCHS=90 -DCOVEY_SANITIZE=$(SANITIZERS))
	@$(call build,$(BUILD)-$@,all)
	@scripts/run-tests --sanitized "$(BUILD)-$@" -R '$(TESTS)' -LE 'soak|fabric'

lint:
	@scripts/need build test python lint
	@$(call configure,$(BUILD),-DCOVEY_TESTS=ON)
	@scripts/lint "$(BUILD)" $(JOBS)

lint-shim:
	@scripts/need lint
	@scripts/lint-shim "$(VENV)" "$(BUILD)"

docs: all
	@scripts/parameters-page "$(BUILD)/bin/covey" >"$(BUILD)/parameters.md"
	@cp "$(BUILD)/parameters.md" docs/parameters.md

clean:
	@for folder in "$(BUILD)" $(foreach kind,asan tsan fuzz coverage packages,"$(BUILD)-$(kind)"); do \
		if [ -e "$$folder/CMakeCache.txt" -o -d "$$folder/wheel/covey" ] && \
			[ ! -e "$$folder/CMakeLists.txt" ]; then \
			rm -rf "$$folder"; fi; done

help:
	@sed -n '3,/^$$/s/^# \{0,1\}//p' Makefile
