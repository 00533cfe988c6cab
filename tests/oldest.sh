#!/usr/bin/env bash
# Runs the tests of files, configs and stored runs on the oldest release of each dependency that pyproject.toml allows.
# torch is too large to install twice, so it comes from the usual environment, with pytest.
# Usage: tests/oldest.sh BIN PYTHON [PYTEST ARGUMENTS], where PYTHON has the minor version of BIN/python.
set -euo pipefail
bin=$1 python=$2
shift 2

old=$(mktemp -d)
trap 'rm -rf "$old"' EXIT
"$python" -m venv --without-pip "$old"
packages=$("$old/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
"$bin/python" - >"$old/pins" <<'PYTHON'
import tomllib

for requirement in tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"]:
    if not requirement.startswith("torch"):
        print(requirement.replace(">=", "=="))
PYTHON
install=("$bin/pip" install --quiet --no-compile --no-warn-conflicts --target "$packages")
"${install[@]}" --requirement <(grep -v timm "$old/pins")
"${install[@]}" --no-deps "$(grep timm "$old/pins")"
"$bin/python" -c 'import sysconfig; print(f"import site; site.addsitedir({sysconfig.get_path('"'purelib'"')!r})")' >"$packages/usual.pth"

PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 "$old/bin/python" -m pytest -p xdist.plugin --numprocesses 2 --dist worksteal -m "not slow" \
  tests/test_{data,download,own_data,hydra,stored,export,report}.py "$@"
