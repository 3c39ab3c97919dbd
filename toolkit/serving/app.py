"""The routes, and the shapes of their answers."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path
from typing import IO, Annotated, Any, Literal

from fastapi import APIRouter, Depends, FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, Response
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from toolkit import __version__
from toolkit.inference.predictor import Predictor
from toolkit.serving.gate import RETRY_SOON, Gate
from toolkit.serving.job import Job
from toolkit.serving.limits import Limits
from toolkit.serving.question import Question, question_of
from toolkit.serving.upload import OPENAPI, uploaded_file

_PAGE = Path(__file__).with_name("page")
_PAGE_POLICY = "default-src 'self'; img-src blob: data:; media-src blob:; frame-ancestors 'none'"
# The model takes one clip at a time; the second worker decodes meanwhile.
_WORKERS = 2
_REFUSALS = {
    400: "The form is malformed, or has too many parts",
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
    labels: list[str] | None = None
    unfamiliar: bool | None = None


class Event(BaseModel):
    start: float
    end: float
    name: str
    score: float
    unfamiliar: bool | None = None


class CameraStatus(BaseModel):
    start: float
    status: str


class Frame(BaseModel):
    time: float
    image: str


class Prediction(BaseModel):
    path: str
    top: list[ClassScore]
    labels: list[str] | None = None
    unfamiliar: bool | None = None
    caution: str | None = None
    seconds: float | None = None
    events: list[Event] | None = None
    shares: dict[str, float] | None = None
    statuses: list[CameraStatus] | None = None
    windows: list[WindowPrediction] | None = None
    frames: list[Frame] | None = None


class Refusal(BaseModel):
    detail: str


class Health(BaseModel):
    status: str = "ok"
    model: str
    classes: int
    takes_images: bool
    window: float | None
    needs_key: bool
    limits: Limits


router = APIRouter()


@router.post(
    "/predict",
    response_model=Prediction,
    response_model_exclude_none=True,
    responses={status: {"model": Refusal, "description": meaning} for status, meaning in _REFUSALS.items()},
    dependencies=[Depends(HTTPBearer(auto_error=False))],  # Only for the OpenAPI docs; the Gate checks the key.
    openapi_extra=OPENAPI,
)
async def predict(request: Request, _in_url: Annotated[Question, Query()]) -> dict[str, Any]:
    """Classify an upload. Scores are probabilities. The parameters may also be fields of the form."""
    state = request.app.state
    async with uploaded_file(request) as (file, fields):
        question = question_of([*request.query_params.multi_items(), *fields])
        job = Job(state.predictor, state.limits, file.filename or "upload", question)
        return await _answer(request, job, file.file)


async def _answer(request: Request, job: Job, upload: IO[bytes]) -> dict[str, Any]:
    """The job's result, unless time runs out or the client leaves first. Either of those frees the worker."""
    seconds = job.limits.work_seconds
    work = asyncio.wrap_future(request.app.state.workers.submit(job.run, upload))
    departure = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait((work, departure), timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        if work.done():
            return work.result()
        if departure.done():
            raise ClientDisconnect
        advice = "Try again, with a shorter video or fewer windows."
        raise HTTPException(503, f"There was no answer within {seconds:g} seconds. {advice}", RETRY_SOON)
    finally:
        departure.cancel()
        work.cancel()
        job.unwanted.set()


@router.get("/health")
async def health(request: Request) -> Health:
    """The model and the limits. It needs no key, and does not wait in the queue."""
    state = request.app.state
    model = state.predictor
    return Health(
        model=model.name,
        classes=len(model.class_names),
        takes_images=model.takes_images,
        window=model.window,
        needs_key=state.needs_key,
        limits=state.limits,
    )


@router.get("/", include_in_schema=False)
async def page() -> FileResponse:
    return FileResponse(_PAGE / "index.html", headers={"Content-Security-Policy": _PAGE_POLICY})


@router.get("/timeline.{kind}", include_in_schema=False)
async def timeline(kind: Literal["js", "css"]) -> FileResponse:
    """The page draws its timeline as `--output FILE.html` does."""
    return FileResponse(_PAGE.parents[1] / "report" / f"timeline.{kind}")


def create_app(predictor: Predictor, limits: Limits, api_key: str | None = None) -> FastAPI:
    app = FastAPI(title="Reelkit", version=__version__, lifespan=_with_workers, redoc_url=None)
    app.state.predictor, app.state.limits, app.state.needs_key = predictor, limits, bool(api_key)
    app.include_router(router)
    app.mount("/page", StaticFiles(directory=_PAGE))
    app.add_middleware(Gate, limits=limits, api_key=api_key)
    app.exception_handler(RequestValidationError)(_explain)
    app.exception_handler(ClientDisconnect)(_answer_nobody)
    return app


@asynccontextmanager
async def _with_workers(app: FastAPI) -> AsyncIterator[None]:
    # Leaving the block waits for running jobs, which then remove their files.
    with ThreadPoolExecutor(_WORKERS, thread_name_prefix="predict") as app.state.workers:
        yield


async def _explain(_request: Request, error: RequestValidationError) -> JSONResponse:
    """One sentence, like every other refusal, where FastAPI would send a list that echoes the input."""
    fault = error.errors()[0]
    return JSONResponse({"detail": f"{fault['loc'][-1]}: {fault['msg']}."}, 422)


async def _answer_nobody(_request: Request, _error: ClientDisconnect) -> Response:
    return Response(status_code=400)
