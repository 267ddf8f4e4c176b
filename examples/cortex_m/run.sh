#!/bin/sh
# Compile an exported network and its self-test for a Cortex-M, and run them under QEMU.
#
#     constructor build iris -o iris.onnx --dtype int8
#     constructor export iris.onnx iris --to c -o iris_c
#     examples/cortex_m/run.sh iris_c [COMPILER_FLAGS]
#
# The default is a Cortex-M3, which has no FPU. For a Cortex-M4 with one, give
# -mcpu=cortex-m4 -mfloat-abi=hard. On Debian it needs gcc-arm-none-eabi,
# libnewlib-arm-none-eabi and qemu-system-arm.
set -eu
folder=${1:?Give the folder that constructor export --to c wrote.}
shift
here=$(dirname "$0")
program=$(mktemp)
trap 'rm -f "$program"' EXIT

arm-none-eabi-gcc -mcpu=cortex-m3 -mthumb -Os -std=c99 -pedantic -Wall -Wextra -Werror \
    -ffreestanding -nostartfiles -T "$here/link.ld" "$@" \
    "$here/startup.c" "$folder"/*.c -lm -o "$program"

# This board has a Cortex-M4, which also runs code for the M0 and the M3.
if qemu-system-arm -machine mps2-an386 -display none -monitor none -serial none -nic none \
    -semihosting -kernel "$program"; then
    echo "The self-test passes on the emulated Cortex-M."
else
    echo "The self-test FAILED on the emulated Cortex-M." >&2
    exit 1
fi
