PYTHON ?= python3
BIN := .venv/bin
PIP := -m pip install --quiet --disable-pip-version-check
TRAINING_DATA = $(foreach site,pbc jhu raabin marrow,"$(LEUKOSCOPE_DATA)/cells/$(site)/train") \
	--empty-fields "$(LEUKOSCOPE_DATA)/fields/chula/empty_train" --drawn-cells 30
CREDIT := PBC: Acevedo et al. 2020, CC BY 4.0. JHU: Sidhom et al. 2021, CC BY 4.0 (unconfirmed). \
	Raabin-WBC: Kouzehkanan et al. 2022, no named licence. Marrow: Matek et al. 2021, CC BY 4.0. \
	Chula-RBC-12: Naruenatthanaset et al. 2020, MIT. DINOv2: Oquab et al. 2023, Apache-2.0. \
	The simulator's drawn cells are among the training cells.
# Without this, glibc hands each of PyTorch's large buffers back to the kernel, which costs a fifth of the time.
KEEP_MEMORY := MALLOC_TRIM_THRESHOLD_=4000000000 MALLOC_MMAP_THRESHOLD_=1000000000

.PHONY: install demo test lint test-bookworm check-aarch64 acceptance bench model

install: .venv/installed-dev

demo: .venv/installed-demo
	$(BIN)/leukoscope demo

test: .venv/installed-dev .venv/sources
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

acceptance: .venv/installed-dev
	$(BIN)/pytest -m acceptance

bench: .venv/installed-dev
	$(BIN)/python benchmarks/commands.py

.venv/installed-%: pyproject.toml constraints/current.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python $(PIP) -c constraints/current.txt -e '.[$*]'
	touch $@

# picamera2 imports only on a Pi. Tests read its source, to hold their fake camera to it.
.venv/sources: | .venv/installed-dev
	$(BIN)/python $(PIP) --no-deps --target $@ picamera2==0.3.38

# The runtime as a Pi has it: installed from a wheel, on Bookworm's numpy and OpenCV, with no trainer libraries.
test-bookworm:
	$(PYTHON) -m venv .venv-bookworm
	.venv-bookworm/bin/python $(PIP) -c constraints/bookworm.txt . pytest hypothesis pyyaml
	.venv-bookworm/bin/python $(PIP) --force-reinstall --no-deps .
	.venv-bookworm/bin/pytest tests/runtime

check-aarch64: .venv/installed-dev
	for set in bookworm:3.11 current:3.13; do \
		$(BIN)/python $(PIP) --dry-run --ignore-installed --target build/aarch64 --only-binary :all: \
			--python-version $${set#*:} -c constraints/$${set%:*}.txt --platform manylinux2014_aarch64 \
			--platform manylinux_2_28_aarch64 --platform manylinux_2_34_aarch64 . || exit; \
	done

# Rebuilds the shipped model from the public data: about 90 minutes on one core. See docs/training.md.
model: build/network.onnx .venv/installed-dev
	$(BIN)/leukoscope-train fit $(TRAINING_DATA) --embedding $< --credit "$(CREDIT)" \
		--out edge/leukoscope/model/default.lkm

build/network.onnx:
	@test -d "$(LEUKOSCOPE_DATA)" || { echo "Set LEUKOSCOPE_DATA; see docs/training.md." >&2; exit 1; }
	$(PYTHON) -m venv .venv-embed
	.venv-embed/bin/python $(PIP) -c constraints/current.txt -e '.[embed]'
	$(KEEP_MEMORY) .venv-embed/bin/leukoscope-train embed $(TRAINING_DATA) --out $@
