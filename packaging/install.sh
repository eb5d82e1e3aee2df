#!/bin/sh
# Installs or upgrades hookbox under /usr/local. With --remove, takes it away and keeps its configuration and data.
set -eu
umask 022
cd "$(dirname "$0")"

fail() {
  echo "error: $1" >&2
  exit 1
}

systemd_runs() {
  [ -d /run/systemd/system ]
}

install_or_upgrade() {
  [ -e /usr/local/bin/hookbox ] && upgrading=true || upgrading=false
  # `install` replaces a file rather than writing into it, so the running server is undisturbed.
  install -D bin/hookbox /usr/local/bin/hookbox
  find lib share -type f -exec install -Dm644 {} /usr/local/{} \;
  systemd-sysusers hookbox.conf
  systemd-tmpfiles --create hookbox.conf
  $upgrading || systemctl enable hookbox.service
  systemd_runs || return 0
  systemctl daemon-reload
  if $upgrading; then
    # Never the socket: it holds new connections until the new server takes them.
    systemctl try-restart hookbox.service
  else
    systemctl start hookbox.service
    echo 'hookbox is running. Add a source with: sudo hookbox init --provider NAME --forward URL'
  fi
}

remove() {
  if systemd_runs; then systemctl stop hookbox.socket hookbox.service; fi
  systemctl disable hookbox.service
  find bin lib share -type f -exec rm -f /usr/local/{} \;
  rm -rf /usr/local/share/hookbox /usr/local/share/doc/hookbox
  if systemd_runs; then systemctl daemon-reload; fi
  echo 'Removed hookbox. /etc/hookbox and /var/lib/hookbox are kept.'
}

[ "$(id -u)" = 0 ] || fail 'run this with sudo'
[ -f bin/hookbox ] || fail 'run the install.sh that is inside the tarball; packaging/build makes one'
[ ! -e /usr/bin/hookbox ] || fail 'hookbox is installed from a package; upgrade or remove it with apt'
command -v systemctl >/dev/null || fail 'this needs systemd; without it, copy bin/hookbox and run it yourself'
case "$*" in
  '') install_or_upgrade ;;
  --remove) remove ;;
  *) fail 'the only option is --remove' ;;
esac
