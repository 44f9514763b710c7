PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo picture test test-fast test-latest test-lowest weights scores ablations

demo: .venv/installed
	$(BIN)/uie enhance examples --report

picture: .venv/installed
	$(BIN)/python docs/make_picture.py

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/pytest -q

test-fast: .venv/installed
	$(BIN)/pytest -q -m "not slow"

# The newest Python on the PATH, or LATEST=..., with the newest of every dependency.
LATEST ?= $(shell for v in 17 16 15 14 13 12 11; do python3.$$v -V >/dev/null 2>&1 && echo python3.$$v && break; done)
test-latest:
	$(LATEST) -m venv .venv-latest
	.venv-latest/bin/pip install --quiet --upgrade --upgrade-strategy eager --editable ".[dev]"
	.venv-latest/bin/pytest -q

# The oldest version that pyproject.toml allows of every direct dependency.
UV_INSTALL = .venv-lowest/bin/uv pip install --quiet --python .venv-lowest
test-lowest:
	$(PYTHON) -m venv .venv-lowest
	.venv-lowest/bin/pip install --quiet uv
	$(UV_INSTALL) --upgrade --resolution lowest-direct --editable ".[heif,raw,video,cluster]"
	$(UV_INSTALL) hypothesis pytest scikit-image selenium
	.venv-lowest/bin/pytest -q

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

# The rest needs DATA=DIR, laid out as the model card says. An interrupted run resumes.
# One thread, because the number of threads changes the rounding, and so the weights.
TRAIN = OMP_NUM_THREADS=1 $(BIN)/uie train -o $(@D) --from-scratch \
	$(if $(wildcard $(@D)/state.safetensors),--resume)
EUVP = $(DATA)/EUVP/Paired/underwater
COMPACT_DATA = --general --data "$(DATA)/UIEB=1" --data "$(DATA)/LSUI=1" --unpaired runs/wild
PAPER_DATA = --data "$(DATA)/UIEB=4" --data "$(EUVP)_scenes=2.5" --data "$(EUVP)_imagenet=2.5" \
	--data "$(EUVP)_dark=1"
CHECKPOINTS := lfnet wenet lfnet-paper wenet-paper lfnet-detail wenet-detail
ABLATIONS := $(addprefix wenet/,none no-swin no-edge no-dwt no-rdam one-rdam) \
	$(addprefix lfnet/,none no-lightfield no-sketch)

# Leaves runs/NAME/best.safetensors for each checkpoint.
weights: $(CHECKPOINTS:%=runs/%/finished)

runs/%-paper/finished: | .venv/installed
	$(TRAIN) --model $* --preset paper $(PAPER_DATA) --stages 64,128,256,256 --steps 16000
	touch $@

runs/%-detail/finished: | .venv/installed
	$(TRAIN) --model $* --preset detail "$(DATA)/clean" --steps 8000
	touch $@

runs/%/finished: | .venv/installed runs/wild
	$(TRAIN) --model $* $(COMPACT_DATA) --stages 32,64 --steps 24000
	touch $@

# Without the photos whose number ends in 0, which are held out for measuring.
runs/wild:
	for kind in raw finished air; do \
		mkdir -p $@/$$kind && cp "$(DATA)"/wild/$$kind/*[1-9].jpg $@/$$kind || exit; \
	done

scores: .venv/installed
	$(BIN)/python benchmarks/quality.py "$(DATA)" --update-catalog

# Prints each run's last validation: step, seconds, learning rate, loss, PSNR and SSIM.
ablations: $(foreach seed,1 2,$(ABLATIONS:%=runs/ablations/%-$(seed)/finished))
	@for run in $(sort $(^D)); do echo $$run $$(tail -1 $$run/log.csv); done

runs/ablations/%/finished: | .venv/installed runs/wild
	$(TRAIN) --general --data "$(DATA)/LSUI" --unpaired runs/wild --size 32 --colour-steps 2000 \
		--steps 800 --model $(*D) --ablation $(patsubst %-1,%,$(*F:-2=)) \
		--seed $(lastword $(subst -, ,$*))
	touch $@
