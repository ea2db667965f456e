#!/usr/bin/env bash
# Start rclone's S3 server on 127.0.0.1, with one empty bucket called `runs`.
#
#   up.sh CACHE DATA PORT
#
# Its key is `test-key`, and its secret `test-secret-of-s3`. The server replaces this process. Needs micromamba.
set -euo pipefail

if [[ $# -ne 3 ]]; then
  echo "usage: up.sh CACHE DATA PORT" >&2
  exit 2
fi
[[ -x $1/rclone/bin/rclone ]] || micromamba create -q -y -p "$1/rclone" --override-channels -c conda-forge rclone
mkdir -p "$2/buckets/runs"
exec env -i HOME="$2" "$1/rclone/bin/rclone" serve s3 "$2/buckets" --addr "127.0.0.1:$3" --auth-key test-key,test-secret-of-s3
