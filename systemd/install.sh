#!/bin/bash
# Install or upgrade Leukoscope on 64-bit Raspberry Pi OS Bookworm or Trixie:
#
#     sudo systemd/install.sh [PROFILE.toml]
#
# It may be run again at any time. It never replaces the rig file, the password or the results, and the
# running version stays in place until the new one has passed its checks.
set -euo pipefail
umask 022

root=${DESTDIR:-}
source=$(cd "$(dirname "$0")/.." && pwd)
profile=${1:-}
prefix=$root/opt/leukoscope
etc=$root/etc/leukoscope
python=$root/usr/bin/python3

fail() {
    echo "error: $*" >&2
    exit 1
}

check_system() {
    [[ $(id -u) == 0 ]] || fail "run this with sudo"
    [[ $(getconf LONG_BIT) == 64 ]] || fail "onnxruntime needs the 64-bit Raspberry Pi OS"
    [[ -z $profile || -f $profile ]] || fail "there is no profile $profile"
    local release
    release=$(sed -n 's/^VERSION_CODENAME=//p' "$root/etc/os-release")
    case $release in
    bookworm) constraints=$source/constraints/bookworm.txt ;;
    trixie) constraints=$source/constraints/current.txt ;;
    *) fail "this is '$release'; only Bookworm and Trixie are supported" ;;
    esac
}

install_system_packages() {
    # picamera2 must match the system's libcamera, and pip's lgpio can be an empty stub.
    apt-get update
    apt-get install --yes --no-install-recommends python3-venv python3-numpy python3-picamera2 python3-lgpio
}

create_user() {
    getent passwd leukoscope >/dev/null ||
        useradd --system --user-group --home-dir /var/lib/leukoscope --shell /usr/sbin/nologin leukoscope
    local group
    for group in video render gpio dialout; do
        if getent group "$group" >/dev/null; then
            usermod --append --groups "$group" leukoscope
        fi
    done
    install -d -m 700 "$root/var/lib/leukoscope"
    chown leukoscope:leukoscope "$root/var/lib/leukoscope"
}

build_venv() {
    mkdir -p "$prefix"
    venv=$(mktemp -d "$prefix/venv.XXXXXX")
    trap '[[ $prefix/current -ef $venv ]] || rm -rf "$venv"' EXIT
    chmod 755 "$venv"
    "$python" -m venv --system-site-packages "$venv"
    # apt's picamera2 was built against apt's numpy, so pip must not put another in front of it.
    # The pinned imagecodecs needs numpy 2, so pip chooses that one too.
    {
        sed '/^numpy\b/d; /^imagecodecs\b/d' "$constraints"
        "$python" -c 'import numpy; print("numpy==" + numpy.__version__)'
    } >"$venv/constraints.txt"
    # The first gpiozero 2.0.1 ignores the choice of GPIO chip, which a Pi 5 needs.
    "$venv/bin/python" -m pip install --constraint "$venv/constraints.txt" \
        "${source}[phone]" 'gpiozero>=2.0.1.post3' pyserial
}

check_venv() {
    "$venv/bin/python" -c 'import leukoscope.service.run, picamera2' ||
        fail "the new version does not import beside picamera2, so it was not put in place"
    local rig=$etc/rig.toml
    [[ -e $rig ]] || rig=$profile
    [[ -z $rig ]] || "$venv/bin/leukoscope" serve --check --config "$rig" ||
        fail "the new version refuses $rig, so it was not put in place"
}

install_files() {
    mkdir -p "$etc"
    if [[ -e $etc/rig.toml ]]; then
        [[ -z $profile ]] || echo "Keeping $etc/rig.toml; $profile was not copied."
    elif [[ -n $profile ]]; then
        install -m 644 "$profile" "$etc/rig.toml"
    fi
    # systemd will not start a unit whose credential is missing, so there is always a file.
    [[ -e $etc/mqtt-password ]] || install -m 640 /dev/null "$etc/mqtt-password"
    chown root:leukoscope "$etc/mqtt-password"
    install -D -m 644 -t "$root/etc/systemd/system" "$source/systemd/leukoscope.service"
    install -D -m 755 -t "$root/usr/local/sbin" "$source/systemd/leukoscope-device"
    find "$source/firmware_config" -name '*.rules' -exec install -D -m 644 -t "$root/etc/udev/rules.d" {} +
    mkdir -p "$root/usr/local/bin"
    ln -sfn /opt/leukoscope/current/bin/leukoscope "$root/usr/local/bin/leukoscope"
}

switch_over() {
    # A container runs no udev.
    if systemctl is-active --quiet systemd-udevd; then
        udevadm control --reload
        udevadm trigger --subsystem-match=dma_heap --subsystem-match=gpio --subsystem-match=tty
    fi
    systemctl daemon-reload
    systemctl stop leukoscope
    ln -sfn "$(basename "$venv")" "$prefix/next"
    mv -T "$prefix/next" "$prefix/current"
    find "$prefix" -mindepth 1 -maxdepth 1 -name 'venv.*' ! -path "$venv" -exec rm -rf {} +
    if [[ -e $etc/rig.toml ]]; then
        systemctl enable --now leukoscope ||
            fail "Leukoscope is installed but does not start; see journalctl -u leukoscope -n 20"
        echo "Leukoscope is running. Next: sudo leukoscope-device doctor"
    else
        echo "Leukoscope is installed but has no rig file. Run this again with a profile from firmware_config/."
    fi
}

check_system
install_system_packages
create_user
build_venv
check_venv
install_files
switch_over
