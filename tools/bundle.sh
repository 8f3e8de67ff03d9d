#!/usr/bin/env bash
# Packs PROGRAM with its libraries, glibc and the loader into ARCHIVE, to run on any distribution.
#   bundle.sh PROGRAM ARCHIVE
set -euo pipefail
readonly program=$1 archive=$2 largest=20000000
root=$(dirname "$(realpath "$0")")/..
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
bundle=$stage/gputend

mkdir -p "$bundle"/{lib,libexec,licenses}
strip -o "$bundle/libexec/gputend" "$program"
mapfile -t libraries < <(ldd "$program" | awk '$2 == "=>" {print $3}')
libc=$(printf '%s\n' "${libraries[@]}" | grep '/libc\.so')
# The host's NVML asks for these, and the host's own would not match our libc.
libraries+=("$(dirname "$libc")"/lib{dl.so.2,m.so.6,pthread.so.0,rt.so.1,util.so.1})
for library in "${libraries[@]}"; do cp -L "$library" "$bundle/lib/"; done
cp -L "$(ldd "$program" | awk '$1 ~ /^\// {print $1}')" "$bundle/lib/ld.so"

# Of what is copied, and of what is compiled in.
{
  for library in "${libraries[@]}"; do dpkg-query -S "*/$(basename "$(realpath "$library")")"; done | cut -d: -f1
  printf '%s\n' lib{absl,boost1.81,cereal,cli11,expected,grpc,protobuf,re2}-dev nlohmann-json3-dev
} | sort -u | while read -r package; do
  [[ ! -e /usr/share/doc/$package/copyright ]] || cp "/usr/share/doc/$package/copyright" "$bundle/licenses/$package"
done
cp "$root/LICENSE" "$root"/packaging/bundle/* "$bundle/"

tar -C "$stage" --owner=0 --group=0 --sort=name -czf "$archive" gputend
size=$(stat -c %s "$archive")
echo "$archive: $size bytes"
((size < largest)) || { echo "bundle.sh: that is over the limit of $largest" >&2 && exit 1; }
