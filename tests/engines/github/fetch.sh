#!/usr/bin/env bash
# Fetch GitHub's own OpenAPI description, and leave the schemas of holdpoint's calls in CACHE/schemas.json.
#
#   fetch.sh CACHE
#
# The description is npm's @octokit/openapi, under the MIT licence. Needs npm and Python 3.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
version=24.0.0
description=$version/package/generated/api.github.com.json
mkdir -p "${1:?usage: fetch.sh CACHE}/$version"
cd "$1"
if [[ ! -f $description ]]; then
  archive=$(npm pack --silent "@octokit/openapi@$version")
  tar -xzf "$archive" -C "$version" "${description#*/}"
  rm "$archive"
fi
python3 "$here/schemas.py" "$description" >schemas.json
