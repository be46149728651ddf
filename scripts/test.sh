#!/usr/bin/env bash
# Sets up .venv, then lints, type-checks and tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

[ -d .venv ] || python3 -m venv .venv
export PATH="$PWD/.venv/bin:$PWD/.venv/Scripts:$PATH"
python -m pip install --quiet --editable ".[dev]"

ruff check .
ruff format --check .
mypy
lint-imports --no-cache
pytest "$@"
