#!/usr/bin/env bash
# Packs the Helm chart as DIRECTORY/gputend-VERSION.tgz.
#   chart.sh DIRECTORY
set -euo pipefail
root=$(dirname "$(realpath "$0")")/..
version=$(sed -n 's/^project(gputend VERSION \([0-9.]*\).*/\1/p' "$root/CMakeLists.txt")
for key in version appVersion; do
  grep -qx "$key: $version" "$root/packaging/helm/gputend/Chart.yaml" ||
    { echo "chart.sh: $key in Chart.yaml must be $version, as in CMakeLists.txt" >&2 && exit 1; }
done

archive=${1:?name a directory}/gputend-$version.tgz
mkdir -p "$1"
tar -C "$root/packaging/helm" --owner=0 --group=0 --numeric-owner --sort=name \
  --mtime="@${SOURCE_DATE_EPOCH:-0}" -czf "$archive" gputend
echo "$archive"
