PYTHON ?= python3
BIN := .venv/bin
SECRETS := LABEL_STUDIO_PASSWORD LABEL_STUDIO_API_KEY LABEL_STUDIO_DATABASE_PASSWORD AICL_SECRET \
	AICL_DATABASE_PASSWORD POSTGRES_PASSWORD REDIS_PASSWORD

# The tests start hundreds of processes, which would each compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo quick test lint reference

install: .venv/installed

.venv/installed: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[bench,dev]'
	touch $@

demo: install
	$(BIN)/aicl demo

# The tests that need no server and no torch, bar the slowest.
quick: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal -m 'not (server or torch or slow)' \
		--ignore tests/e2e --ignore tests/aicl/cci --ignore tests/aicl/encoders

# Many processes share the cores, so their threads must not spin while they wait. All get the lowest priority,
# or one test's encoder, which lowers its own, would have to wait for every other test.
test: install
	tests/install_programs.sh
	OMP_WAIT_POLICY=PASSIVE OPENBLAS_NUM_THREADS=1 nice -n 19 \
		$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

reference: install
	$(BIN)/python -m docs.write_reference

# New passwords for docker-compose.yml.
.env:
	$(if $(EMAIL),,$(error Name Label Studio's first user: make .env EMAIL=you@example.org))
	@umask 077; { echo 'LABEL_STUDIO_USERNAME=$(EMAIL)'; for name in $(SECRETS); do \
		echo "$$name=$$(od -An -N20 -tx1 /dev/urandom | tr -d ' \n')"; done; } > $@
