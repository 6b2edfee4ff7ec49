"""What each fence must become. Kept apart from fences.h, so that a slip in either shows."""

NOTHING = ""  # a compiler barrier alone
LOCKED = "lock"  # any locked instruction on the stack
STANDARD = "standard"  # whatever the compiler's own seq_cst fence is

FENCES = {
    "mb": "PYFENCE_MB",
    "wmb": "PYFENCE_WMB",
    "rmb": "PYFENCE_RMB",
    "acquire": "PYFENCE_ACQUIRE_FENCE",
    "release": "PYFENCE_RELEASE_FENCE",
    "seq_cst": "PYFENCE_SEQ_CST_FENCE",
    "dma_mb": "PYFENCE_DMA_MB",
    "dma_wmb": "PYFENCE_DMA_WMB",
    "dma_rmb": "PYFENCE_DMA_RMB",
    "io_mb": "PYFENCE_IO_MB",
    "io_wmb": "PYFENCE_IO_WMB",
    "io_rmb": "PYFENCE_IO_RMB",
    "cpu_relax": "PYFENCE_CPU_RELAX",
    "compiler_barrier": "PYFENCE_COMPILER_BARRIER",
}


def _by_fence(by_instruction):
    table = {fence: code for code, fences in by_instruction.items() for fence in fences.split()}
    table["compiler_barrier"] = NOTHING
    assert table.keys() == FENCES.keys()
    return table


def _replace(table, old, new):
    return {fence: new if code in old else code for fence, code in table.items()}


X86 = _by_fence(
    {
        "mfence": "mb dma_mb io_mb",
        "sfence": "io_wmb",
        "lfence": "dma_rmb io_rmb",
        LOCKED: "seq_cst",
        NOTHING: "wmb rmb acquire release dma_wmb",
        "pause": "cpu_relax",
    }
)
X86_BEFORE_SSE2 = _replace(X86, ["mfence", "sfence", "lfence"], LOCKED)

AARCH64 = _by_fence(
    {
        "dmb ish": "mb release seq_cst",
        "dmb ishst": "wmb",
        "dmb ishld": "rmb acquire",
        "dmb osh": "dma_mb",
        "dmb oshst": "dma_wmb",
        "dmb oshld": "dma_rmb",
        "dsb sy": "io_mb",
        "dsb st": "io_wmb",
        "dsb ld": "io_rmb",
        "isb": "cpu_relax",
    }
)

ARMV7 = _by_fence(
    {
        "dmb ish": "mb rmb acquire release seq_cst",
        "dmb ishst": "wmb",
        "dmb osh": "dma_mb dma_rmb",
        "dmb oshst": "dma_wmb",
        "dsb sy": "io_mb io_rmb",
        "dsb st": "io_wmb",
        "yield": "cpu_relax",
    }
)

RISCV64 = _by_fence(
    {
        "fence rw,rw": "mb seq_cst",
        "fence w,w": "wmb",
        "fence r,r": "rmb",
        "fence r,rw": "acquire",
        "fence rw,w": "release",
        "fence iorw,iorw": "dma_mb io_mb",
        "fence ow,ow": "dma_wmb io_wmb",
        "fence ir,ir": "dma_rmb io_rmb",
        ".insn i 0x0F, 0, x0, x0, 0x010": "cpu_relax",  # pause: a fence from w to nothing
    }
)

POWER = _by_fence(
    {
        "sync": "mb seq_cst dma_mb dma_wmb io_mb io_wmb io_rmb",
        "lwsync": "wmb rmb acquire release dma_rmb",
        "or 1,1,1; or 2,2,2": "cpu_relax",
    }
)

S390X = _by_fence(
    {
        "bcr 14,0": "mb seq_cst dma_mb dma_wmb dma_rmb io_mb io_wmb io_rmb",
        NOTHING: "wmb rmb acquire release cpu_relax",
    }
)
S390X_BEFORE_Z196 = _replace(S390X, ["bcr 14,0"], "bcr 15,0")

LOONGARCH = _by_fence(
    {
        "dbar 0x10": "mb seq_cst",
        "dbar 0x1a": "wmb",
        "dbar 0x15": "rmb",
        "dbar 0x14": "acquire",
        "dbar 0x12": "release",
        "dbar 0": "dma_mb dma_wmb dma_rmb io_mb io_wmb io_rmb",
        NOTHING: "cpu_relax",
    }
)

FALLBACK = _by_fence({STANDARD: " ".join(FENCES.keys() - {"cpu_relax"}), NOTHING: "cpu_relax"})
