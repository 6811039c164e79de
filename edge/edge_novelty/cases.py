"""Listings of segmentation cases: one JSON object a line."""

from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from edge_novelty.choices import ChangesName
from edge_novelty.errors import NoveltyError
from edge_novelty.settings import explain, read_text

MOST_REFERENCES = 100
_LARGEST_LISTING_BYTES = 64 * 2**20


class Case(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str | None = None
    query: Path
    references: list[Path] = Field(min_length=1, max_length=MOST_REFERENCES)
    truth: Path | None = None
    changes: ChangesName | None = None

    @property
    def name(self) -> str:
        return self.id or self.query.stem


def read_cases(listing: Path) -> list[Case]:
    """Paths come back joined to the listing's folder."""
    cases: dict[str, Case] = {}
    for number, line in enumerate(read_text(listing, _LARGEST_LISTING_BYTES).split("\n"), 1):
        if not line.strip():
            continue
        try:
            case = Case.model_validate_json(line)
        except ValidationError as error:
            problem = explain(error, Case).removeprefix(": ")
            raise NoveltyError(f"{listing}, line {number}: {problem} Write one JSON object a line.") from None
        if case.name in cases or set(case.name) & set("/\\\0"):
            raise NoveltyError(
                f"{listing}, line {number}: {case.name!r} cannot name its files. Give a unique id with no slash."
            )
        case.query, case.truth = listing.parent / case.query, case.truth and listing.parent / case.truth
        case.references = [listing.parent / path for path in case.references]
        cases[case.name] = case
    if not cases:
        raise NoveltyError(f"{listing} lists no cases. Write one JSON object a line, with query and references.")
    return list(cases.values())


def require_files(paths: Iterable[Path]) -> None:
    """Before any work, so that a typing error in the last case does not waste the others' time."""
    for path in paths:
        if not path.is_file():
            raise NoveltyError(f"{path} is not a file. Check the path; a listing's paths are relative to the listing.")
