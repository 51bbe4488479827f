#!/usr/bin/env bash
# Runs Crosswire's GPU tests and benchmarks on a machine that has no Rust.
set -u -o pipefail
shopt -s nullglob

usage() {
    cat >&2 <<'END'
run.sh test|bench|all DIR [FILTER]   write test.log, bench.log and ratios.json into DIR
run.sh unpack DIR                    unpack; the command and the examples are then in DIR/bin

It exits with 1 if a test fails, or a benchmark fails or misses its bar.
FILTER is a part of a test's or benchmark's name, or several with commas between them.
TIME_LIMIT is the seconds that each test program or benchmark may take: by default 180, plus
CROSSWIRE_SOAK_SECONDS if that is set.
END
    exit 2
}

unpack() {
    local archive
    archive=$(dirname "$0")/programs.tar.xz
    if command -v xz >/dev/null; then
        tar -xJf "$archive" --no-same-owner -C "$1"
    else
        python3 -m tarfile -e "$archive" "$1"
    fi
}

# attempt LOG NAME COMMAND...: runs it under the time limit, and notes how it ended.
attempt() {
    local log=$1 name=$2 start=$SECONDS status verdict
    shift 2
    echo "== $name" | tee -a "$log"
    timeout --kill-after 5 "$limit" "$@" 2>&1 | tee -a "$log" "$work/$name.log"
    status=${PIPESTATUS[0]}
    case $status in
    0) verdict=ok ;;
    124 | 137) verdict="TIMED OUT" ;;
    *) verdict="FAILED with status $status" ;;
    esac
    [ "$status" = 0 ] || failed=1
    ran=1
    summary+=("$name: $verdict ($((SECONDS - start)) s)")
}

run_tests() {
    local program name log line failures
    for program in "$work"/tests/*; do
        [[ $("$program" --ignored --list "${filters[@]}" 2>&1) == "0 tests,"* ]] && continue
        name=${program##*/} log=$work/${program##*/}.log
        attempt "$out/test.log" "$name" \
            "$program" --ignored --test-threads 1 --nocapture "${filters[@]}"
        # A test may start a test program of its own, so only the last lines speak of this one.
        if line=$(tail -n 3 "$log" | grep -o '[0-9]* passed; [0-9]* failed'); then
            summary[-1]+=", $line"
            failures=$(tac "$log" | sed -n '/^failures:$/q; /^    /p' | tac)
            [[ $line == *" 0 failed" ]] || summary+=("$failures")
        else
            line=$(grep -ao '^test [^ ]* \.\.\.' "$log" | tail -n 1)
            summary+=("    stopped in $line after $(grep -ac 'FAILED$' "$log") failures")
        fi
    done
}

# A process for each file. The filter is of test and file names, and `python` matches them all.
run_python_tests() {
    local file name chosen=()
    [[ -z $filter || ,$filter, == *,python,* ]] || chosen=(-k "${filter//,/ or }")
    for file in "$work"/crates/crosswire-py/tests/test_*.py; do
        name=${file##*/}
        python3 -m pytest --collect-only "$file" "${chosen[@]}" >/dev/null 2>&1
        [ $? = 5 ] && continue
        attempt "$out/test.log" "$name" python3 -m pytest -q "$file" --gpu "${chosen[@]}"
        summary[-1]+=", $(tail -n 1 "$work/$name.log")"
    done
}

run_benchmarks() {
    local name script
    # The llm benchmarks leave gigabytes there for each other.
    local -x TMPDIR=$work
    # A process for each, so that one which hangs or fails costs only itself.
    if [ -x "$ratios" ]; then
        for name in $("$ratios" --list "${filters[@]}"); do
            attempt "$out/bench.log" "$name" "$ratios" --bench --noplot --out "$out" --exact "$name"
        done
    fi
    for script in "$work"/benches/peers*.py; do
        attempt "$out/bench.log" "${script##*/}" python3 "$script" "$out" ${filter:+"$filter"}
    done
}

[ $# -ge 2 ] && [ $# -le 3 ] || usage
mode=$1 filter=${3:-} limit=${TIME_LIMIT:-$((180 + ${CROSSWIRE_SOAK_SECONDS:-0}))}
case $mode in test | bench | all | unpack) ;; *) usage ;; esac
mkdir -p -- "$2" && out=$(cd -- "$2" && pwd) || exit 1
if [ "$mode" = unpack ]; then
    unpack "$out"
    exit
fi

work=$(mktemp -d) || exit 1
trap 'rm -rf "$work"' EXIT
unpack "$work" || exit 1
ratios=$work/benches/ratios
export PATH=$work/bin:$PATH CARGO_BIN_EXE_crosswire=$work/bin/crosswire
export CRITERION_HOME=$work/criterion PYTHONUNBUFFERED=1
export PYTHONPATH=$work/crates/crosswire-py/python${PYTHONPATH:+:$PYTHONPATH}
export XLA_PYTHON_CLIENT_PREALLOCATE=false ORT_DISABLE_TELEMETRY=1
IFS=, read -ra filters <<<"$filter"
summary=() failed=0 ran=0

[ "$mode" = bench ] || { run_tests; run_python_tests; }
[ "$mode" = test ] || run_benchmarks

if [ "$ran" = 0 ]; then
    echo "error: nothing in this bundle matches '$mode $filter'" >&2
    exit 1
fi
printf '\n== summary\n'
printf '%s\n' "${summary[@]}"
if [ "$mode" != test ] && [ -x "$ratios" ]; then
    "$ratios" --table --out "$out" || failed=1
fi
exit "$failed"
