"""The folders at the top of a sorted archive: one for each genre, `review` and `rejected`."""

REVIEW, REJECTED = "review", "rejected"
NO_GENRE = (REVIEW, REJECTED)

_GENRE_MARK = " (genre)"


def heading_for(status: str, genre: str) -> str:
    """The name of the folder in which a prediction is filed."""
    if status != "auto":
        return REJECTED if status == "rejected" else REVIEW
    return genre + _GENRE_MARK if genre.lower() in NO_GENRE else genre.replace("/", "%2F")


def genre_of(heading: str) -> str | None:
    """The genre of the documents in a folder: the inverse of `heading_for`."""
    if heading in NO_GENRE:
        return None
    unmarked = heading.removesuffix(_GENRE_MARK)
    return unmarked if unmarked.lower() in NO_GENRE else heading.replace("%2F", "/")
