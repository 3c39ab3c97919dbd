"""The routes, and the shapes of their answers."""

import asyncio
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, File, Query, Request, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from toolkit import __version__
from toolkit.inference.predictor import Predictor
from toolkit.serving.gate import Gate
from toolkit.serving.job import Job, too_slow
from toolkit.serving.limits import Limits

_PAGE = Path(__file__).with_name("page")
_PAGE_POLICY = "default-src 'self'; img-src blob: data:; media-src blob:; frame-ancestors 'none'"
# The model takes one clip at a time; the second worker decodes meanwhile.
_WORKERS = 2
_REFUSALS = {
    401: "The API key is missing or wrong",
    408: "The upload arrived too slowly",
    413: "The file is too large or too long",
    422: "The file cannot be read, or a parameter is wrong",
    503: "The queue is full, or time ran out",
}


class ClassScore(BaseModel):
    id: int
    name: str
    score: float


class WindowPrediction(BaseModel):
    path: str
    start: float
    end: float
    top: list[ClassScore]


class Prediction(BaseModel):
    path: str
    top: list[ClassScore]
    windows: list[WindowPrediction] | None = None


class Refusal(BaseModel):
    detail: str


class Health(BaseModel):
    status: str = "ok"
    model: str
    classes: int
    takes_images: bool
    needs_key: bool
    limits: Limits


router = APIRouter()


@router.post(
    "/predict",
    response_model=Prediction,
    response_model_exclude_none=True,
    responses={status: {"model": Refusal, "description": meaning} for status, meaning in _REFUSALS.items()},
    dependencies=[Depends(HTTPBearer(auto_error=False))],  # Only for the OpenAPI docs; the Gate checks the key.
)
async def predict(
    request: Request,
    file: Annotated[UploadFile, File(description="A video or an image")],
    topk: Annotated[int, Query(ge=1)] = 5,
    window: Annotated[float | None, Query(gt=0, allow_inf_nan=False, description="Seconds; adds `windows`")] = None,
    stride: Annotated[float | None, Query(gt=0, allow_inf_nan=False, description="Seconds between windows")] = None,
    timeline: Annotated[bool, Query(description="Add `windows` of a length that suits the video")] = False,
) -> dict[str, Any]:
    """Classify an upload. Scores are probabilities."""
    if stride and not (window or timeline):
        raise HTTPException(422, "stride needs a window.")
    state = request.app.state
    seconds = state.limits.work_seconds
    name = file.filename or "upload"
    job = Job(state.predictor, state.limits, time.monotonic() + seconds, name, topk, timeline, window, stride)
    try:
        return await asyncio.wait_for(asyncio.wrap_future(state.workers.submit(job.run, file.file)), seconds)
    except asyncio.TimeoutError:
        raise too_slow(state.limits) from None


@router.get("/health")
async def health(request: Request) -> Health:
    """The model and the limits. It needs no key, and does not wait in the queue."""
    state = request.app.state
    model = state.predictor
    return Health(
        model=model.name,
        classes=len(model.class_names),
        takes_images=model.takes_images,
        needs_key=state.needs_key,
        limits=state.limits,
    )


@router.get("/", include_in_schema=False)
async def page() -> FileResponse:
    return FileResponse(_PAGE / "index.html", headers={"Content-Security-Policy": _PAGE_POLICY})


def create_app(predictor: Predictor, limits: Limits, api_key: str | None = None) -> FastAPI:
    app = FastAPI(title="Reelkit", version=__version__, lifespan=_with_workers, redoc_url=None)
    app.state.predictor, app.state.limits, app.state.needs_key = predictor, limits, bool(api_key)
    app.include_router(router)
    app.mount("/page", StaticFiles(directory=_PAGE))
    app.add_middleware(Gate, limits=limits, api_key=api_key)
    app.exception_handler(RequestValidationError)(_explain)
    return app


@asynccontextmanager
async def _with_workers(app: FastAPI) -> AsyncIterator[None]:
    # Leaving the block waits for running jobs, which then remove their files.
    with ThreadPoolExecutor(_WORKERS, thread_name_prefix="predict") as app.state.workers:
        yield


async def _explain(_request: Request, error: RequestValidationError) -> JSONResponse:
    """One sentence, like every other refusal, where FastAPI would send a list that echoes the input."""
    fault = error.errors()[0]
    upload_only = "Send the file itself in the multipart field `file`, as in `curl -F file=@clip.mp4`."
    detail = upload_only if fault["loc"][0] == "body" else f"{fault['loc'][-1]}: {fault['msg']}."
    return JSONResponse({"detail": detail}, 422)
