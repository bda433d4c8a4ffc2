"""Empties the outbox into the LIS."""

import logging

from leukoscope.config.lis import LisSection
from leukoscope.config.report import ReportSection
from leukoscope.errors import LeukoscopeError
from leukoscope.review.record import read_review
from leukoscope.service.lis.links import UnansweredError, link_to
from leukoscope.service.lis.plan import Step, steps_to
from leukoscope.service.outbox_thread import OutboxThread
from leukoscope.store.database import StoreError
from leukoscope.store.deliveries import Delivery, add_delivery, deliveries_of
from leukoscope.store.destinations import kept_from_lis
from leukoscope.store.outbox import LIS, Queued
from leukoscope.store.scans import Store

log = logging.getLogger(__name__)


class LisSender(OutboxThread):
    """One message is in flight at a time. One that goes unanswered holds up only its own slide and sample."""

    def __init__(self, store: Store, lis: LisSection, report: ReportSection) -> None:
        self._database = store.database
        super().__init__(store.outbox(LIS), "LIS sender")
        self._lis = lis
        self._report = report
        self._link = link_to(lis)

    def _run(self) -> None:
        while True:
            self._outbox.filled.clear()
            if self._stopping.is_set():
                return
            try:
                problem = self._send_round()
            except LeukoscopeError as error:
                problem = str(error)
            if problem and problem != self._outbox.problem:
                log.warning("%s; results wait in the outbox", problem)
            self._outbox.problem = problem
            self._outbox.filled.wait(self._lis.retry_s if problem else None)

    def _send_round(self) -> str | None:
        """Try each entry once, and return what left any of them waiting."""
        problem, after = None, 0
        stuck: set[int | str] = set()
        while not self._stopping.is_set() and (queued := self._outbox.first(after)):
            after, steps = queued.number, self._steps(queued)
            if steps is None:
                continue
            concerned: set[int | str] = {step.sample_id.casefold() for step in steps}
            concerned.add(queued.document["sequence"])
            if not concerned & stuck:
                try:
                    self._send(queued, steps)
                    continue
                except UnansweredError as error:
                    problem = str(error)
            stuck |= concerned
        return problem

    def _steps(self, queued: Queued) -> list[Step] | None:
        """None if the entry had to be held."""
        document = queued.document
        # The rig file may have changed since this was queued.
        if kept_from_lis(document, self._lis):
            return []
        try:
            with self._database.reading() as sql:
                issued = read_review(sql, document["id"], self._report).issued
                past = deliveries_of(sql, document["sequence"])
            return list(steps_to(document["revision"] or 0, issued, past, self._report))
        except StoreError:
            raise
        except Exception:
            # Ending the thread would have systemd restart the service for ever, on this one slide.
            log.exception("no message could be made of scan %d", document["sequence"])
            with self._database.writing() as sql:
                self._outbox.settle(sql, queued.number, "No message could be made of it; the log says why.")
            return None

    def _send(self, queued: Queued, steps: list[Step]) -> None:
        sequence, revision = queued.document["sequence"], queued.document["revision"] or 0
        rejections = []
        for kind, sample_id, message in steps:
            reason = self._link(message, queued.number)
            delivery = Delivery(revision, kind, sample_id, "rejected" if reason else "arrived", reason or "")
            with self._database.writing() as sql:
                add_delivery(sql, sequence, delivery)
            if reason:
                # The reason may name the sample, which the log must not.
                log.warning("the LIS rejected the %s of scan %d; the page says why", kind, sequence)
                rejections.append(f"The LIS rejected the {kind} for {sample_id}: {reason}.")
        with self._database.writing() as sql:
            self._outbox.settle(sql, queued.number, " ".join(rejections))
