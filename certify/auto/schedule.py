from certify.budget import Budget
from certify.enclosure import Enclosure
from certify.record import Record
from certify.start import Start


def run_auto(first: Start, record: Record) -> None:
    start = first.sharpened(10)
    record.offer(start.candidate(next(Enclosure("linear").solve(start.problem, start.case, Budget())), "linear"))
    record.hunt.step(record.budget(start.problem))
