#!/usr/bin/env bash
# Lists what the build compiles of these files: each itself, or the file of a unity build that
# includes it. The largest come first, so that parallel jobs end together.
set -euo pipefail
cd "$(dirname "$0")/.."

mapfile -t units < <(find build/{bench,src,tools,python,tests/CMakeFiles} -name 'unity_*.c*' \
  -not -name '*.o*' -not -path '*nanobind-static*')
for file in "$@"; do
  grep -lF "\"$PWD/$file\"" "${units[@]}" /dev/null || echo "$file"
done | sort | uniq -c | sort -rn | awk '{print $2}'
