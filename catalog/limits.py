"""Limits on what people and stages hand to sfg. Each is far above real use."""

KIB = 1024
MIB = 1024 * KIB

FILE_BYTES = 1 * MIB
DATASET_BYTES = 16 * MIB
NESTING = 64
EXPANDED_VALUES = 200_000
SCHEMA_VALUES = 10_000
INCLUDE_DEPTH = 32
STAGES = 5_000

ENVELOPE_BYTES = 1 * MIB
ARTIFACT_BYTES = 25 * MIB
ARTIFACTS_BYTES = 100 * MIB
ARTIFACT_FILES = 1_000
KEPT_BYTES = 500 * MIB
KEPT_FILES = 50_000
UNIGNORED_LOCAL_FILES = 1_000
SCANNED_BYTES = 8 * MIB
HOST_LINE_BYTES = 64 * MIB

EVIDENCE_BYTES = 16 * KIB
LOG_HEAD_BYTES = 512 * KIB
LOG_TAIL_BYTES = 512 * KIB


def size(count: int) -> str:
    """A number of bytes as people say it."""
    if count >= MIB:
        return f"{round(count / MIB, 1):g} MiB"
    if count >= KIB:
        return f"{round(count / KIB, 1):g} KiB"
    return f"{count} bytes"
