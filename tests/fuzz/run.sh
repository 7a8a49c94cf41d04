#!/bin/bash
# Fuzzes each target for a while: tests/fuzz/run.sh [SECONDS [TARGET...]]
# Needs `cargo install cargo-fuzz`. Finds land in tests/fuzz/artifacts/; add seeds to tests/fuzz/corpus/TARGET/.
set -euo pipefail

cd "$(dirname "$0")/../.."
seconds=${1:-600}
targets=("${@:2}")
[[ ${#targets[@]} -gt 0 ]] || mapfile -t targets < <(cargo fuzz list --fuzz-dir tests/fuzz)

# The project's own dependency versions. Without sanitizers, stable Rust is enough.
cp Cargo.lock tests/fuzz/
for target in "${targets[@]}"; do
    mkdir -p "tests/fuzz/corpus/$target"
    seeds=(sample_logs tests/fixtures patterns) longest=16384
    [[ ! -d tests/fuzz/seeds/$target ]] || seeds=("tests/fuzz/seeds/$target")
    [[ $target != rules ]] || seeds=(tests/fixtures patterns)
    [[ $target != hostlist ]] || seeds=() longest=64
    cargo fuzz run --fuzz-dir tests/fuzz --sanitizer none --codegen-units 16 "$target" \
        "tests/fuzz/corpus/$target" "${seeds[@]}" -- \
        -max_total_time="$seconds" -max_len="$longest" -timeout=20 -rss_limit_mb=1024 -print_final_stats=1
done
