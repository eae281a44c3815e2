#!/usr/bin/env bash
# Install the programs that the tests run, unless they are there: three from Debian, and two that it lacks from conda-forge.
set -euo pipefail
tools=$PWD/.venv/tools
PATH=$(printf '%s:' /usr/lib/postgresql/*/bin)$tools/bin:$PATH

missing() {
  for pair in "$@"; do
    command -v "${pair%=*}" >/dev/null || echo "${pair#*=}"
  done
}

debian=$(missing chromium=chromium redis-server=redis-server initdb=postgresql)
conda=$(missing weed=seaweedfs docker-compose=docker-compose)

if [ -n "$debian" ] && [ "$(id -u)" = 0 ] && grep -qs '^ID=debian' /etc/os-release; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $debian >/dev/null
else
  [[ $debian != *chromium* ]] || .venv/bin/playwright install chromium
  conda=$(echo $conda ${debian/chromium/})
fi

if [ -n "$conda" ]; then
  if ! command -v micromamba >/dev/null; then
    echo "The tests need" $conda "on PATH. Install them, or install micromamba, which then fetches them." >&2
    exit 1
  fi
  [ -d "$tools" ] && action=install || action=create
  micromamba "$action" --yes --quiet --prefix "$tools" --channel conda-forge $conda
fi
