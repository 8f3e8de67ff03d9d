#!/usr/bin/env bash
# Makes the container image gputend:VERSION of PROGRAM, without a container engine. Needs busybox-static.
#   image.sh PROGRAM ARCHIVE           for `docker load`, `podman load` or `ctr images import`
#   image.sh --tree PROGRAM DIRECTORY  only its files, which is how packaging/image/Containerfile gets them
set -euo pipefail
umask 022
root=$(dirname "$(realpath "$0")")/..
# shellcheck source=tools/runtime.sh
source "$root/tools/runtime.sh"

fill_tree() { # PROGRAM DIRECTORY
  local program=$1 tree=$2 file applet package packages
  mkdir -p "$tree"/{etc,run,usr/{bin,lib,lib64,share/licenses},var/lib/dpkg/status.d}
  install -d -m 1777 "$tree/tmp"
  ln -s usr/{bin,lib,lib64} "$tree"
  ln -s ../run "$tree/var/run"

  strip -o "$tree/usr/bin/gputend" "$program"
  ln -s gputend "$tree/usr/bin/metricsclient"
  for file in $(libraries_of "$program") "$(loader_of "$program")"; do install -D "$file" "$tree$file"; done
  install /bin/busybox "$tree/usr/bin/"
  for applet in sh cat env grep head ls ps sleep tail tar; do ln -s busybox "$tree/usr/bin/$applet"; done

  printf '%s\n' root:x:0:0::/:/bin/sh nobody:x:65534:65534::/:/bin/sh >"$tree/etc/passwd"
  printf '%s\n' root:x:0: nogroup:x:65534: >"$tree/etc/group"
  # By the first, NVIDIA's runtime chooses where to mount the driver. Vulnerability scanners read the rest.
  cp -L /etc/{debian_version,os-release} "$tree/etc/"
  mapfile -t packages < <(packages_of "$program" && echo busybox-static)
  for package in "${packages[@]}"; do dpkg-query -s "$package" >"$tree/var/lib/dpkg/status.d/$package"; done
  copy_licenses "$tree/usr/share/licenses" "${packages[@]}"
  cp "$root/LICENSE" "$tree/usr/share/licenses/gputend"
}

# The argument of an instruction in the Containerfile's last stage.
instruction() { sed -n "/^FROM scratch/,\$s/^$1 //p" "$root/packaging/image/Containerfile"; }

pack() { tar --owner=0 --group=0 --numeric-owner --sort=name --mtime="@${SOURCE_DATE_EPOCH:-0}" -c "$@"; }

make_archive() { # PROGRAM ARCHIVE
  local version digest
  version=$("$(realpath "$1")" --version)
  stage=$(mktemp -d)
  trap 'rm -rf "$stage"' EXIT
  fill_tree "$1" "$stage/tree"
  pack -C "$stage/tree" . >"$stage/layer.tar"
  digest=$(sha256sum <"$stage/layer.tar")
  gzip -n "$stage/layer.tar"
  cat >"$stage/config.json" <<END
{"architecture": "$(dpkg --print-architecture)", "os": "linux",
 "config": {"Env": ["$(instruction ENV | sed 's/ /", "/g')"], "ExposedPorts": {"$(instruction EXPOSE)": {}},
            "Entrypoint": $(instruction ENTRYPOINT), "Cmd": $(instruction CMD)},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:${digest%% *}"]}}
END
  cat >"$stage/manifest.json" <<END
[{"Config": "config.json", "RepoTags": ["gputend:${version#gputend }"], "Layers": ["layer.tar.gz"]}]
END
  pack -C "$stage" manifest.json config.json layer.tar.gz >"$2"
  check_size "$2" 30000000
}

case "$#:${1:-}" in
  3:--tree) fill_tree "$2" "$3" ;;
  2:[!-]*) make_archive "$1" "$2" ;;
  *) sed -n '2,/^set /s/^# \?//p' "$0" >&2 && exit 2 ;;
esac
