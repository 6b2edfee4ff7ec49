"""The atomics compile for every target to lock-free code that carries the order asked for."""

import os
import re

import pytest

from checks.common import SOURCES, STRICT, run
from checks.instructions.targets import BY_NAME, Target

WITH_ATOMICS = [name for name in BY_NAME if name != "unknown-compiler"]

INTEGERS = {f"{t[0]}{bits}": f"{t}{bits}_t" for t in ("uint", "int") for bits in (8, 16, 32, 64)}
FLOATS = {"f32": "float", "f64": "double"}
ARITHMETIC = ["exchange", "fetch_add", "fetch_sub", "fetch_min", "fetch_max"]
BITWISE = ["fetch_and", "fetch_or", "fetch_xor"]

# For the weakly ordered targets: the sign of an acquire load, and of a release store.
ORDERED = {
    "aarch64": (r"\bldap?r\b|ldr .* dmb ishld", r"\bstlr\b|dmb ish\b.* str"),
    "armv7": (r"ldr.* dmb ish\b", r"dmb ish\b.* str"),
    "riscv64": (r"lw .* fence i?o?rw?, i?o?rw|lw .* fence\b(?! [iorw]+,)", r"fence .*(sw|amoswap)"),
    "ppc64": (r"lwz .* (isync|lwsync)", r"lwsync.* stw"),
    "loongarch": (r"ld\.w .* dbar", r"dbar .* st\.w|amswap_db"),
}


def every_operation(types=INTEGERS | FLOATS):
    source = '#include "atomics.h"\n'
    for t, c_type in types.items():
        calls = [f"{name}(p, v, order)" for name in ARITHMETIC + BITWISE * (t in INTEGERS)]
        calls += ["load(p, order)", "store(p, v, order)", "compare_exchange(p, &v, 1, order)"]
        body = "".join(f"pyfence_atomic_{t}_{call};\n" for call in calls)
        source += f"void all_{t}({c_type} *p, {c_type} v, int order) {{ {body} }}\n"
    return source


@pytest.mark.parametrize("name", WITH_ATOMICS)
def test_no_operation_calls_a_library_that_might_take_a_lock(name):
    assembly = BY_NAME[name].compile(every_operation(), "-O1", "-S", "-o", "-")
    calls = set(re.findall(r"__(?:atomic|sync)_\w+|_Interlocked\w+", assembly))
    if name == "gcc-riscv64":  # GCC 12 leaves these to libatomic, which swaps the whole word
        calls = {call for call in calls if not call.endswith(("_1", "_2"))}
    assert "all_f64" in assembly
    assert calls == set()


@pytest.mark.parametrize("name", [n for n in WITH_ATOMICS if BY_NAME[n].architecture in ORDERED])
def test_acquire_and_release_order_and_relaxed_does_not(name):
    source = """
        #include "atomics.h"
        #define LOAD(name, order) \\
            uint32_t name(uint32_t *p) { return pyfence_atomic_u32_load(p, order); }
        #define STORE(name, order) \\
            void name(uint32_t *p, uint32_t v) { pyfence_atomic_u32_store(p, v, order); }
        LOAD(acquire, PYFENCE_ACQUIRE) LOAD(load, PYFENCE_RELAXED)
        STORE(release, PYFENCE_RELEASE) STORE(store, PYFENCE_RELAXED)
    """
    code = {key: " ".join(lines) for key, lines in BY_NAME[name].functions(source).items()}
    acquire, release = ORDERED[BY_NAME[name].architecture]
    assert re.search(acquire, code["acquire"]) and not re.search(acquire, code["load"]), code
    assert re.search(release, code["release"]) and not re.search(release, code["store"]), code


def test_32_bit_msvc_is_asked_for_no_intrinsic_that_it_lacks():
    """Clang has them all there. Of the 64-bit ones, MSVC has compare-and-swap alone."""
    text = BY_NAME["msvc-x86"].compile('#include "atomics.h"\n', "-E", "-P")
    ours = text[text.index("pyfence_mb") :]
    assert set(re.findall(r"_Interlocked\w+64", ours)) == {"_InterlockedCompareExchange64"}


@pytest.mark.parametrize("size, fenced", [(1 << 20, True), (100, False)])
def test_on_x86_a_large_copy_is_fenced_for_its_non_temporal_stores(size, fenced):
    source = f"""
        #include "handoff/copy.h"
        void copy(void *to, const void *from) {{ pyfence_copy(to, from, {size}); }}
    """
    assembly = run(
        "x86_64-linux-gnu-gcc", f"-I{SOURCES}", "-O2", "-S", "-o-", "-xc", "-", stdin=source
    )
    assert bool(re.search(r"memmove.*sfence", assembly, re.DOTALL)) == fenced


# The targets whose 64-bit atomics would take a lock, and the flag that cures each.
LOCKING = {
    "arm-linux-gnueabihf-gcc -marm -march=armv6+fp": "-march=armv7-a+fp",  # Raspberry Pi OS
    "x86_64-linux-gnu-gcc -m32 -march=i486": "-march=i586",
    "clang-16 --target=i486-linux-gnu -march=i486": "-march=i586",
    "clang-16 --target=mips-linux-gnu": None,
    "clang-16 --target=riscv32-linux-gnu": None,
}
NARROW = {t: c_type for t, c_type in (INTEGERS | FLOATS).items() if "64" not in t}


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("command", LOCKING)
def test_where_64_bits_would_take_a_lock_only_they_are_refused(command, level):
    def compile(source, *flags):
        target = Target(command, "", {}, command)
        return target.compile(source, level, *flags, "-c", "-o", os.devnull)

    narrow = every_operation(NARROW) + "void fence(void) { PYFENCE_MB(); }"
    compile(narrow, *STRICT, "-Wno-unknown-warning-option", "-Wno-atomic-alignment")
    remedy = LOCKING[command]
    wide = [every_operation({t: (INTEGERS | FLOATS)[t]}) for t in ("u64", "i64", "f64")]
    for source in [*wide, '#include "wait/wait.c"']:  # which stands for the library
        with pytest.raises(AssertionError, match=r"not lock-free .* a 64-bit system") as refusal:
            compile(source)
        if remedy:
            assert f"add {remedy} to CFLAGS" in str(refusal.value)
            compile(source, remedy)
