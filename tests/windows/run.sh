#!/usr/bin/env bash
# Runs pytest on conda-forge's Windows Python under Debian's Wine, installing both first. Needs x86-64 and micromamba.
#   tests/windows/run.sh                 the tests in this folder
#   tests/windows/run.sh tests/store -x  any others, with pytest's arguments
set -euo pipefail
cd "$(dirname "$0")/../.."
# Outside the checkout, since a Wine prefix holds a link to / that would mislead any tool that walks the tree.
work=${WINE_WORK:-${XDG_CACHE_HOME:-$HOME/.cache}/memseal-wine}
mkdir -p "$work"

packages=(binutils wine wine64)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
  sudo=$([ "$(id -u)" = 0 ] || echo sudo)
  $sudo apt-get update -qq
  DEBIAN_FRONTEND=noninteractive $sudo apt-get install -y -qq --no-install-recommends "${packages[@]}" >/dev/null
fi

# ucrtbase=n picks Microsoft's C runtime. Wine's own leaves errno at 0 when a lock is busy.
export WINEPREFIX=$work/prefix WINEDEBUG=-all WINEDLLOVERRIDES='ucrtbase=n,b;mscoree,mshtml='
unset PYTHONPATH PYTHONDONTWRITEBYTECODE
# Python cannot start under Wine with a plain file as a standard stream, so give it pipes.
win() { : | wine "$@" 2>&1 | cat; }

if [ ! -e "$work/ready" ]; then
  rm -rf "$work/py" "$work/uv"
  # Under 3.12, pip calls a function that Wine 8 lacks.
  micromamba create -y -q -p "$work/py" --platform win-64 -c conda-forge python=3.11
  # Unlike pip, uv can judge dependencies' markers for another platform.
  PIP_ROOT_USER_ACTION=ignore python3 -m pip install -q --disable-pip-version-check --target "$work/uv" uv
  # Wheels built with Rust import ProcessPrng from a DLL that Wine 8 lacks. Forward it to RtlGenRandom.
  printf 'LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n' > "$work/prng.def"
  ld -m i386pep --shared -e 0 "$work/prng.def" -o "$work/py/bcryptprimitives.dll"
  win winecfg -v win10 >/dev/null
  touch "$work/ready"
fi

"$work/uv/bin/uv" pip install -q --python-platform windows --python-version 3.11 --only-binary :all: \
  --target "$work/py/Lib/site-packages" -r pyproject.toml pytest
"$work/uv/bin/uv" build -q --wheel --clear -o "$work/dist"
# Windows' own pip makes the .exe launchers that users run.
win "$work/py/python.exe" "$(echo "$work"/py/Lib/ensurepip/_bundled/pip-*.whl)/pip" install -q --no-index \
  --no-deps --force-reinstall --no-warn-script-location "Z:$(echo "$work"/dist/*.whl)"

win "$work/py/python.exe" -m pytest -q -p no:cacheprovider "${@:-tests/windows}"
