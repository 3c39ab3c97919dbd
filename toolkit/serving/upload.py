"""Takes the one file out of a request's body, in a bounded amount of memory."""

from collections.abc import AsyncIterator, Collection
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
async def uploaded_file(request: Request, parameters: Collection[str]) -> AsyncIterator[UploadFile]:
    """`parameters` belong in the URL. As fields they would have no effect, so they are refused."""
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
        if name := next((name for name in parameters if name in form), None):
            raise HTTPException(422, f"{name} belongs in the URL, as in /predict?{name}=VALUE, and not in the form.")
        yield files[0]
    finally:
        await form.close()
