"""The obvious build: FastAPI, and one ORM row for each report."""

import os

from fastapi import FastAPI
from pydantic import BaseModel
from sqlalchemy import create_engine, event
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column


class Base(DeclarativeBase):
    pass


class Report(Base):
    __tablename__ = "reports"
    device: Mapped[str] = mapped_column(primary_key=True)
    index: Mapped[int] = mapped_column(primary_key=True)
    z1: Mapped[float]
    z2: Mapped[float]


class ReportIn(BaseModel):
    device: str
    index: int
    z1: float
    z2: float


# One connection spares it SQLite's slow waits for a lock.
engine = create_engine(os.environ["OBVIOUS_DATABASE_URL"], pool_size=1, max_overflow=0)
event.listen(engine, "connect", lambda connection, _: connection.execute("PRAGMA journal_mode=WAL"))
Base.metadata.create_all(engine)
app = FastAPI()


@app.get("/empty")
async def empty() -> None:
    return None


@app.post("/reports", status_code=202)
def post_reports(reports: list[ReportIn]) -> None:
    with Session(engine) as session, session.begin():
        session.add_all(Report(**report.model_dump()) for report in reports)
