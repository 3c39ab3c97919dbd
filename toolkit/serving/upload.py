"""Takes the one file out of a request's body, in a bounded amount of memory."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from python_multipart.exceptions import FormParserError
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request

_FORM = "multipart/form-data"
_FILE = {"type": "string", "format": "binary", "description": "A video or an image"}
_SCHEMA = {"type": "object", "required": ["file"], "properties": {"file": _FILE}}
OPENAPI = {"requestBody": {"required": True, "content": {_FORM: {"schema": _SCHEMA}}}}

_ADVICE = "Send one file in the multipart field `file`, as in `curl -F file=@clip.mp4`."


@asynccontextmanager
async def uploaded_file(request: Request) -> AsyncIterator[tuple[UploadFile, list[tuple[str, str]]]]:
    """The file, and the form's text fields that are filled in."""
    if not request.headers.get("content-type", "").lower().startswith(_FORM):
        raise HTTPException(422, _ADVICE)
    try:
        # Every field, and the first megabyte of every file, stays in memory; the defaults allow a thousand of each.
        form = await request.form(max_files=4, max_fields=32, max_part_size=2**16)
    except FormParserError as error:  # Older releases of starlette let it through.
        raise HTTPException(400, f"{error}. {_ADVICE}") from error
    except HTTPException as error:
        if error.status_code == 400:
            error.detail += f" {_ADVICE}"
        raise
    try:
        files = form.getlist("file")
        if len(files) != 1 or not isinstance(files[0], UploadFile):
            raise HTTPException(422, _ADVICE)
        yield files[0], [(name, value) for name, value in form.multi_items() if value and isinstance(value, str)]
    finally:
        await form.close()
