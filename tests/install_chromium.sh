#!/usr/bin/env bash
# The browser tests need a Chromium. Use the one on PATH, or install Debian's, or else Playwright's own.
set -euo pipefail

if command -v chromium >/dev/null; then
  exit 0
elif [ "$(id -u)" = 0 ] && grep -qs '^ID=debian' /etc/os-release; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium >/dev/null
else
  .venv/bin/playwright install chromium
fi
