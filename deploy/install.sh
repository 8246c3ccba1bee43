#!/usr/bin/env bash
set -euo pipefail
umask 022

usage() {
  cat <<'TEXT'
Install or upgrade preread as a systemd service.

  install.sh [--cuda] [--train]                 from this checkout and the package index
  install.sh --download DIR [--cuda] [--train]  gather all that is needed into DIR, and install nothing
  DIR/deploy/install.sh --wheels DIR [...]      from that folder alone, on a server without internet

  --cuda      with NVIDIA's libraries
  --train     with torch, for training and for `preread models compare` and `promote`
  --root DIR  put the files under DIR, and leave users and services alone

Set PYTHON to choose an interpreter. It must be 3.11 or newer, and not lie in a home folder.
TEXT
}

fail() {
  echo "install.sh: $1" >&2
  exit 2
}

source=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-python3} root="" wheels="" download="" extras=""
while [ $# -gt 0 ]; do
  case $1 in
    --cuda | --train) extras+="${extras:+,}${1#--}" ;;
    --download | --root | --wheels)
      [ $# -gt 1 ] || fail "$1 needs a folder"
      printf -v "${1#--}" %s "$(realpath -m "$2")"
      shift
      ;;
    --help | -h) usage && exit ;;
    *) usage >&2 && exit 2 ;;
  esac
  shift
done
extras=${extras:+[$extras]}
"$python" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null ||
  fail "$python is not Python 3.11 or newer with venv: install python3-venv, or set PYTHON"

if [ -n "$download" ]; then
  tools=$(mktemp -d)
  trap 'rm -rf "$tools"' EXIT
  "$python" -m venv "$tools"
  "$tools/bin/pip" wheel --quiet --wheel-dir "$download" "$source$extras"
  cp -r "$source/conf" "$source/deploy" "$source/docs" "$download"
  echo "Copy $download to a server with $("$python" --version), and run its deploy/install.sh --wheels."
  exit
fi

if [ -z "$root" ]; then
  [ "$(id -u)" = 0 ] || fail "run it as root"
  case $("$python" -c 'import os, sys; print(os.path.realpath(sys.executable))') in
    /home/* | /root/*) fail "the service cannot see a Python in a home folder: set PYTHON=/usr/bin/python3" ;;
  esac
fi

home=$root/opt/preread
[ -x "$home/bin/pip" ] || "$python" -m venv "$home"
pip=("$home/bin/pip" install --quiet --disable-pip-version-check)
if [ -n "$wheels" ]; then
  own=("$wheels"/preread-*.whl)
  [ ${#own[@]} = 1 ] && [ -f "${own[0]}" ] || fail "$wheels must hold one wheel of preread: make it with --download"
  "${pip[@]}" --no-index --find-links "$wheels" "${own[0]}$extras"
  # pip would keep an earlier build that has the same version number.
  "${pip[@]}" --no-index --no-deps --force-reinstall "${own[0]}"
else
  "${pip[@]}" "$source$extras"
fi

mkdir -p "$home/share" "$root/etc/systemd/system" "$root/usr/local/bin"
cp -r "$source/deploy/systemd/." "$root/etc/systemd/system"
cp -r "$source/deploy/monitoring" "$source/deploy/redis.conf" "$source/conf/preread.toml" "$source/docs" "$home/share"
ln -sf /opt/preread/bin/preread "$root/usr/local/bin/preread"
install -D -m 644 "$source/deploy/sysusers.conf" "$root/etc/sysusers.d/preread.conf"
install -D -m 644 "$source/deploy/tmpfiles.conf" "$root/etc/tmpfiles.d/preread.conf"
config=$root/etc/preread/preread.toml
[ -e "$config" ] || install -D -m 640 "$source/conf/preread.toml" "$config"

if [ -z "$root" ]; then
  systemd-sysusers /etc/sysusers.d/preread.conf
  systemd-tmpfiles --create /etc/tmpfiles.d/preread.conf
  systemctl daemon-reload
  systemctl try-restart preread.target
fi
cat <<TEXT
Installed $("$home/bin/preread" --version). On a new server, next:
  1. Name your PACS and who may send in $config
  2. systemctl enable --now preread.target
  3. sudo -u preread preread doctor
  4. sudo -u preread preread users add NAME
TEXT
