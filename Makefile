.PHONY: demo test sweeps toolchains lint docs

BIN := .venv/bin

demo:
	@sh scripts/setup.sh demo
	$(BIN)/launchfit check examples/transform.cu -t rtx3090,h100,rtx5090 --fail-on never

test:
	@sh scripts/setup.sh test
	$(BIN)/pytest -q -n auto --dist worksteal --ignore tests/toolchains -m "not long"

sweeps:
	@sh scripts/setup.sh test
	$(BIN)/pytest -q -n auto --dist worksteal --ignore tests/toolchains -m long

toolchains:
	@sh scripts/setup.sh toolchains
	$(BIN)/pytest -q -n auto --dist loadgroup tests/toolchains

lint:
	@sh scripts/setup.sh test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs:
	$(BIN)/python scripts/rule_pages.py
	$(BIN)/python -m launchfit.report.schema
	$(BIN)/python scripts/target_schema.py
