"""Reads the parts that most rows of a transcript have: their content and their time."""

from datetime import datetime
from typing import Any

Row = dict[str, Any]


def blocks_of(row: Row) -> list[Row]:
    content = (row.get("message") or {}).get("content", row.get("content")) or ""
    return content if isinstance(content, list) else [{"type": "text", "text": content}]


def text_of(row: Row) -> str:
    return "\n".join(block["text"] for block in blocks_of(row) if block.get("type") == "text")


def timestamp(row: Row) -> float:
    return datetime.fromisoformat(row["timestamp"]).timestamp() if "timestamp" in row else 0
